import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import r2_score

from tests.mpc.harness import quick
from veilboost.boosting.binning import bin_columns
from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.params import Params
from veilboost.mpc.rings import pack, unpack

numbers = st.lists(st.floats(width=32) | st.integers(0, 3), min_size=1, max_size=150)
codes = st.lists(st.integers(0, 11) | st.just(np.nan), min_size=1, max_size=150)


@quick
@given(
    numbers.map(lambda values: (values, None)) | codes.map(lambda values: (values, tuple("abcdefghijkl"))),
    st.integers(2, 9),
    st.integers(-1, 1),
)
def test_bins_and_thresholds_send_the_same_rows_left(column, max_bin, monotone):
    values = np.array(column[0], np.float32)
    binned = bin_columns([Column("x", values, column[1], monotone)], Params(max_bin=max_bin))
    subsets = binned.left_rows
    one_hot = (np.arange(subsets.bucket_counts[0])[:, None] == subsets.buckets[0]).astype(np.uint64)
    by_threshold = unpack(binned.candidates.go_left(binned.values, slice(0, len(values))), len(values))
    assert (subsets.fold(slice(None), 0, one_hot) == by_threshold).all()
    assert len(by_threshold) <= 2 * max_bin
    assert binned.padded_count % 32 == 0


@quick
@given(st.integers(0, 999), st.sampled_from([None, 2, 5]))
def test_the_public_count_does_not_depend_on_who_takes_part(seed, max_cat_to_onehot):
    random, params = np.random.default_rng(seed), Params(max_bin=8, max_cat_to_onehot=max_cat_to_onehot)
    table = np.floor(random.random((12, 200)) ** 3 * random.integers(1, 40, (12, 1))).astype(np.float32)
    table[random.random(table.shape) < 0.004] = np.nan
    names = tuple(map(str, range(40)))
    whole = [
        Column(str(number), values, names if number % 3 else None) for number, values in enumerate(table)
    ]
    for rows in (1, 30, 31, 200, 1000):
        binned = bin_columns([column.take(np.arange(rows) % 200) for column in whole], params, whole)
        assert (
            len(binned.candidates.feature) <= binned.padded_count == bin_columns(whole, params).padded_count
        )


def _awkward_columns(rows=20_000):
    """Each column with a label that follows from it."""
    random = np.random.default_rng(0)
    amounts, few = random.lognormal(0, 1.5, rows), random.random(rows) < 0.02
    yield "a heavy tail", amounts, amounts
    yield "two heavy tails", (signed := random.standard_t(2.5, rows)), signed
    yield "a heavy tail and a code for unknown", np.where(few, 1e8, amounts), np.where(few, 0, amounts)
    yield "zeros and one negative cell", np.r_[-50, (amounts * few)[1:]], np.log(amounts) * few
    yield "zeros between gains and losses", signed * few, signed * few
    yield "a ceiling that most reach", np.where(few, 1e3 - amounts, 1e3), np.log(amounts) * few
    yield "three round amounts", np.where(few, amounts, random.integers(1, 4, rows)), amounts * few


@pytest.mark.parametrize("case", [*_awkward_columns()], ids=lambda case: case[0])
def test_bins_keep_the_signal_that_xgboosts_default_bins_keep(case):
    values, labels = case[1].astype(np.float32), case[2]
    cuts = bin_columns([Column("x", values[::2])], Params()).candidates.threshold

    def explained(column):
        matrix = xgboost.DMatrix(column[::2, None], labels[::2])
        booster = xgboost.train({"max_depth": 5, "nthread": 1}, matrix, 12)
        return r2_score(labels[1::2], booster.inplace_predict(column[1::2, None]))

    assert explained(np.searchsorted(cuts, values, "right")) > explained(values) - 0.02


def test_splits_can_name_hundreds_of_categories_but_not_rare_ones():
    def named(counts, **params):
        values = np.repeat(np.arange(len(counts), dtype=np.float32), counts)
        column = Column("x", values, tuple(map(str, range(len(counts)))))
        return list(map(int, bin_columns([column], Params(**params)).features[0].categories))

    assert named([5] * 400 + [4] * 100) == list(range(400))
    assert named([1] * 100 + [2] * 3, max_bin=3) == [100, 101, 102]
    assert named([5] * 500 + [6] * 1024) == list(range(500, 1524))


def test_too_many_candidates_are_refused_with_the_limit_and_no_fact_of_the_data():
    columns = [Column(str(number), np.arange(300, dtype=np.float32)) for number in range(520)]
    with pytest.raises(OwnDataError, match=r"too many candidate splits .*131,072; lower max_bin") as caught:
        bin_columns(columns, Params(max_bin=256))
    assert "132,600" in caught.value.detail and "132,600" not in caught.value.kind


def test_rows_go_left_alike_however_many_are_asked_for():
    values = np.random.default_rng(0).choice(np.array([0, 1, 2, np.nan], np.float32), 40_001)
    binned = bin_columns([Column("x", values)], Params())
    splits = binned.candidates
    expected = np.where(np.isnan(values), splits.missing_left[:, None], values < splits.threshold[:, None])
    for rows in (slice(0, 40_001), slice(64, 16_449), slice(7, 7)):
        assert np.array_equal(splits.go_left(binned.values, rows), pack(expected[:, rows]))
