"""Sorting, gathering and weighing shared rows."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.mpc.harness import flags, numbers, party_counts, quick, run, within, wrap
from veilboost.mpc.gathering import Gathering
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared
from veilboost.mpc.sorting import Sorting, carry_forward
from veilboost.mpc.weighing import Weighing


@quick
@given(st.sampled_from([2, 3]), within(2**61) | st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_sorting_moves_whole_rows_and_can_be_undone(parties, keys):
    lists = np.array([keys, keys[::-1]])
    table = np.stack([lists, np.broadcast_to(np.arange(len(keys)), lists.shape)])

    def protocol(shared):
        sorting = Sorting(shared)
        return sorting.table, sorting.undo(sorting.table)

    (ordered, origins), restored = run(parties, protocol, numbers(table))
    assert (ordered == np.sort(lists)).all()
    assert (np.take_along_axis(lists, origins.astype(int), axis=1) == ordered).all()
    assert (restored == table).all()


@quick
@given(st.lists(st.booleans(), max_size=70))
def test_a_run_takes_its_first_value(marks):
    follows = np.array([False, *marks])
    rows = np.arange(len(follows))
    carried = run(2, carry_forward, numbers(rows[None]), flags(follows))
    assert (carried[0] == np.maximum.accumulate(rows * ~follows)).all()


@quick
@given(party_counts, st.lists(st.booleans(), max_size=70))
def test_gathering_picks_the_owners_rows(parties, marks):
    chosen, told = np.array([*marks, True]), {}

    def protocol(x):
        gathering = Gathering(x.session, 1, chosen & (x.session.index == 1), chosen.sum())
        told[x.session.index] = gathering.rows
        return gathering.of(x)

    picked = run(parties, protocol, numbers([np.arange(len(chosen))]))[0]
    assert picked.tolist() == told[1].tolist()
    assert sorted(picked) == np.flatnonzero(chosen).tolist()


@quick
@given(party_counts, within(2**127))
def test_weighing_is_exact_each_time(parties, values):
    weights = np.random.default_rng(0).integers(-(2**42), 2**42, (2, 1, len(values)))

    def protocol(x):
        weighing = Weighing(1, Shared.input(x.session, weights * (x.session.index == 1), 0, WIDE))
        return weighing.sums(x), weighing.sums(x * 3)

    once, again = run(parties, protocol, numbers([values], WIDE))
    expected = weights.astype(object) @ np.array(values, object)
    assert (once == wrap(expected, WIDE)).all() and (again == wrap(3 * expected, WIDE)).all()
