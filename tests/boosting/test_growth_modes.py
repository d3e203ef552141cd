"""The options from TensorFlow's boosted trees, against a plaintext reference."""

import numpy as np
import pytest

from tests.boosting.disclosure.support import exported, trained
from tests.boosting.options import EVERY_OPTION, build
from tests.boosting.oracle import TOLERANCE, Data, assert_close, public, score, train_shared, train_xgboost
from veilboost.boosting.memory import train_in_memory


def reference(data, params):
    """Logistic boosting with lambda 1 and eta 0.3. Returns the training rows' scores."""
    table, y, least = data.table, data.labels, params["min_child_weight"]
    cuts = [(j, table[:, j] < cut) for j in range(table.shape[1]) for cut in np.unique(table[:, j])[1:]]
    candidates, used = [left for _, left in cuts], set()
    margin, gamma = np.full(len(y), np.log(y.mean() / (1 - y.mean()))), max(params.get("gamma", 0), 1e-6)
    g = h = None

    def refresh():
        nonlocal g, h
        p = 1 / (1 + np.exp(-margin))
        g, h = p - y, p * (1 - p)

    def weight(rows):
        return -g[rows].sum() / (h[rows].sum() + 1) if h[rows].sum() >= least else 0

    def gain(rows, left):
        return sum(
            sign * -g[part].sum() * weight(part)
            for sign, part in [(1, rows & left), (1, rows & ~left), (-1, rows)]
        )

    def best(rows, candidates=candidates):
        valid = [left for left in candidates if min(h[rows & left].sum(), h[rows & ~left].sum()) >= least]
        left = max(valid, key=lambda left: gain(rows, left), default=None)
        return (-np.inf, []) if left is None else (gain(rows, left), [rows & left, rows & ~left])

    def pruned(rows, depth):
        found, children = best(rows) if depth else (-np.inf, [])
        leaves = [leaf for child in children for leaf in pruned(child, depth - 1)]
        return leaves if len(leaves) > 2 or found >= gamma else [rows]

    def capped(nodes, depth):
        """The leaves below the nodes of one level."""
        if not depth:
            return nodes
        cap, leaves, children = params["max_columns"], [], []
        columns = [j for j in range(table.shape[1]) if j in used or len(used) < cap]
        for rows in nodes:
            by_column = {j: best(rows, [left for own, left in cuts if own == j]) for j in columns}
            j = max(by_column, key=lambda j: by_column[j][0])
            if by_column[j][0] >= gamma and len(used | {j}) <= cap:
                used.add(j)
                children += by_column[j][1]
            else:
                leaves.append(rows)
        return leaves + capped(children, depth - 1)

    for _ in range(params["rounds"]):
        refresh()
        leaves = [np.ones(len(y), bool)]
        if params.get("pruning_mode"):
            leaves = pruned(leaves[0], params["max_depth"])
        elif params.get("max_columns"):
            leaves = capped(leaves, params["max_depth"])
        elif params.get("grow_policy"):
            for _ in range(params["max_depth"]):
                left = max(candidates, key=lambda left: sum(gain(rows, left) for rows in leaves))
                if sum(gain(rows, left) for rows in leaves) < gamma:
                    break
                leaves = [part for rows in leaves for part in (rows & left, rows & ~left)]
        else:
            for depth in range(params["max_depth"]):
                refresh()
                parents = leaves
                leaves = [
                    child for found, children in map(best, parents) if found >= gamma for child in children
                ]
                for rows in leaves or (parents if depth == 0 else []):
                    margin[rows] += 0.3 * weight(rows)
            continue
        for rows in leaves:
            margin[rows] += 0.3 * weight(rows)
    return 1 / (1 + np.exp(-margin))


@pytest.mark.parametrize("gamma", [0, 6, 40])
@pytest.mark.parametrize(
    "mode",
    [{"grow_policy": "oblivious"}, {"pruning_mode": "post"}, {"growing_mode": "layer_by_layer"}],
    ids=str,
)
def test_against_the_reference(mode, gamma):
    data, params = build(mode | {"objective": "binary:logistic", "gamma": gamma})
    assert abs(score(train_shared(data, params), data) - reference(data, params)).max() < TOLERANCE


def columns_in(parts, params):
    return set(exported(parts, params).get_score())


@pytest.mark.parametrize(("seed", "cap", "depth", "parties"), [(2, 2, 3, 3), (6, 4, 4, 2)])
def test_max_columns_against_the_reference_also_when_resumed_or_continued(seed, cap, depth, parties):
    """In the second case, a node stays a leaf because its neighbour took the last column."""
    data, params = build({"objective": "binary:logistic", "max_columns": cap, "max_depth": depth}, seed, 400)
    expected = reference(data, params)
    assert abs(expected - reference(data, params | {"max_columns": 6})).max() > 0.01
    first = train_shared(data, params | {"rounds": 1}, parties)
    for more in ({}, {"start": first}, {"start": first, "inherited_rounds": 1}):
        assert abs(score(train_shared(data, params, parties, **more), data) - expected).max() < TOLERANCE


def test_max_columns_that_is_just_enough_gives_xgboosts_model():
    data, params = build({"missing": 0.1, "categorical": (1,), "max_depth": 2}, rows=400)
    booster = train_xgboost(data, params)
    cap = len(booster.get_score())
    assert cap < data.table.shape[1]
    scores = score(train_shared(data, params | {"max_columns": cap}), data)
    assert_close(scores, booster.predict(data.matrix()), data, params)


@pytest.mark.parametrize("name", ["softprob", "partition", "oblivious", "layers"])
def test_max_columns_holds_with_other_options(name):
    data, params = build(EVERY_OPTION[name] | {"rounds": 2, "max_columns": 2}, rows=300)
    assert len(columns_in(train_shared(data, params), params)) == 2


def test_added_rounds_count_the_stored_models_columns_but_not_its_pruned_splits():
    data, params = build({"rounds": 1, "max_leaves": 2}, rows=300)
    first = train_shared(data, params)
    # The columns get other numbers and candidates.
    tables = [columns[::-1] for columns in data[:250].tables(2)]
    more = params | {"rounds": 3, "max_leaves": 0, "max_columns": 2}
    parts = train_in_memory(tables, data[:250].targets(more), public(more), first, inherited_rounds=1)
    assert columns_in(first, params) < (used := columns_in(parts, more)) and len(used) == 2


def test_an_oblivious_tree_has_one_split_for_each_level():
    _, params, parts = trained("oblivious")
    last = exported(parts, params).trees_to_dataframe().query("3 <= Node < 7")
    assert "Leaf" not in set(last.Feature)
    assert (last.groupby("Tree")[["Feature", "Split"]].nunique() == 1).all(axis=None)


def xor_data(balanced):
    table = (
        np.random.default_rng(0).integers(0, 2, (400, 2))
        if not balanced
        else np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (100, 1))
    )
    return Data(table.astype(np.float32), (table[:, 0] ^ table[:, 1]) * 1.0)


@pytest.mark.parametrize("more", [{}, {"max_delta_step": 10}], ids=["fractions", "division"])
def test_post_pruning_finds_xor_as_the_exact_method_does(more):
    params = {"rounds": 3, "max_depth": 2, "gamma": 5} | more
    data = xor_data(balanced=False)
    exact = train_xgboost(data, params | {"tree_method": "exact"}).predict(data.matrix())
    assert abs(score(train_shared(data, params | {"pruning_mode": "post"}), data) - exact).max() < TOLERANCE
    assert np.ptp(exact) > 0.5
    assert np.ptp(score(train_shared(data, params), data)) == 0
    # It also grows through a gain of exactly zero.
    data = xor_data(balanced=True)
    assert np.ptp(score(train_shared(data, params | {"pruning_mode": "post"}), data)) > 0.5
