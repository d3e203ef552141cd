import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from veilboost.services.tags import TAG, positions, sort_order, tags_from_bytes

# Few distinct halves, rich in zero and high bytes, so that ties and odd endings are common.
HALVES = st.sampled_from([bytes(8), b"\xff" * 8, b"\x01" + bytes(7), bytes(7) + b"\x80", bytes(7) + b" "])
SETS = st.sets(st.tuples(HALVES, HALVES).map(b"".join))


@settings(derandomize=True, deadline=None)
@given(SETS, SETS)
def test_positions_are_those_in_a_sorted_list(wanted, among):
    wanted, among = sorted(wanted, reverse=True), sorted(among)
    found = positions(np.frombuffer(b"".join(wanted), TAG), tags_from_bytes(b"".join(among)))
    assert found.tolist() == [among.index(tag) if tag in among else -1 for tag in wanted]


@settings(derandomize=True, deadline=None)
@given(SETS.flatmap(lambda tags: st.permutations(sorted(tags))))
def test_tags_sort_as_bytes_do(tags):
    array = np.frombuffer(b"".join(tags), TAG)
    assert array[sort_order(array)].tobytes() == b"".join(sorted(tags))


@pytest.mark.parametrize("data", [bytes(17), bytes(32), b"b" * 16 + b"a" * 16])
def test_lists_that_are_cut_repeated_or_unsorted_are_refused(data):
    with pytest.raises(ValueError):
        tags_from_bytes(data)
