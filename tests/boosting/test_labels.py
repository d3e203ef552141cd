import numpy as np
import pytest

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.labels import make_targets


def column(*values):
    if not isinstance(values[0], str):
        return Column("y", np.array(values, float))
    classes = tuple(sorted(set(values)))
    return Column("y", np.array([classes.index(value) for value in values], float), classes)


def targets(label, objective="binary:logistic", **settings):
    return make_targets([label], np.arange(len(label.values)), objective, **settings)


@pytest.mark.parametrize(
    ("negative", "positive"),
    [(0, 1), (-1, 1), (2, 10), ("false", "true"), ("no", "Yes"), ("nein", "ja"), ("<=50K", ">50K")],
)
def test_the_positive_class(negative, positive):
    found = targets(column(positive, negative, negative))
    assert found.classes == (str(negative), str(positive)) and found.labels.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(("values", "positive"), [(("bad", "good"), "BAD"), ((0, 1), "0.0")])
def test_the_positive_class_can_be_set(values, positive):
    assert targets(column(*values), positive=positive).labels.tolist() == [[1, 0]]


def test_many_classes_are_sorted_as_text_or_as_numbers():
    for label, classes in ((column("c", "a", "b"), "abc"), (column(10, 1, 2), ("1", "2", "10"))):
        found = targets(label, "multi:softprob")
        assert found.classes == tuple(classes) and found.labels.tolist() == [[2, 0, 1]]


def test_an_evaluation_set_takes_the_classes_of_training():
    assert targets(column("BAD", "BAD"), classes=("good", "bad")).labels.tolist() == [[1, 1]]
    assert targets(column(3, 1), "multi:softprob", classes=("1", "2", "3")).labels.tolist() == [[2, 0]]


def test_several_labels():
    rows, labels = np.array([1, 0]), [column(0, 1), column(1, 0)]
    for objective in ("binary:logistic", "count:poisson"):
        assert make_targets(labels, rows, objective).labels.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(OwnDataError):
        make_targets(labels, rows, "multi:softprob")
    with pytest.raises(OwnDataError):
        make_targets(labels, rows, "binary:logistic", scale_pos_weight=2)
    with pytest.raises(OwnDataError):
        make_targets([column(0, 1), column("no", "yes")], rows, "binary:logistic")


def test_classes_do_not_depend_on_the_common_rows():
    found = make_targets([column("no", "yes", "yes")], np.array([1, 2]), "binary:logistic")
    assert found.classes == ("no", "yes") and found.labels.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("label", "settings", "cause"),
    [
        (column(0, 0, 1, 2), {}, "has 3 ('0' in 2, '1' in 1, '2' in 1"),
        (column("a", "a"), {}, "has 1"),
        (column("a", "a"), {"objective": "multi:softprob"}, "has 1"),
        (column(*range(65)), {"objective": "multi:softprob"}, "has 65"),
        (column(0, 1.5), {"objective": "reg:logistic"}, "has 1.5"),
        (column(1, -1), {"objective": "count:poisson"}, "has -1"),
        (column(0, 0), {"objective": "reg:tweedie"}, "always 0"),
        (column(1, 0), {"objective": "reg:gamma"}, "above 0"),
        (column("a", "c"), {"classes": ("a", "b")}, "the value 'c'"),
        (column("a", "b"), {"classes": ("a", "b"), "positive": "a"}, "the model's is 'b'"),
        (column("a", "b"), {"positive": "c"}, "`positive` is 'c'"),
        (column("a", "b"), {"objective": "reg:squarederror"}, "objective=binary:logistic"),
        (column(0, 1), {"objective": "reg:squarederror", "scale_pos_weight": 2}, "for two classes"),
        (column(0, 1), {"weights": column(0, 0)}, "0 in every common row"),
    ],
)
def test_refusals(label, settings, cause):
    with pytest.raises(OwnDataError) as caught:
        targets(label, **settings)
    assert cause in caught.value.detail and "'" not in str(caught.value)
