import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mpc.harness import numbers, quick, run
from veilboost.mpc import ranking
from veilboost.mpc.matrices import SharedMatrix

EDGE = 2**62 - 1


@quick
@given(
    parties=st.sampled_from([2, 3, 4]),
    entries=st.integers(1, 70),
    rows=st.sampled_from([1, 3, 65]),
    count=st.integers(1, 10),
    at_once=st.sampled_from([1, 1 << 15]),
)
def test_the_largest_come_in_order_with_ties_to_the_earlier(parties, entries, rows, count, at_once):
    values = np.random.default_rng(entries).choice([-EDGE, -9, 0, 2, 3, 3, 4, 50, 51, EDGE], (entries, rows))
    values[1:, -1] = np.minimum(values[1:, -1], 2)  # a row with empty places

    def protocol(shared):
        places = ranking.largest(shared, count, 3)
        return places, ranking.marked(shared, places)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "_COMPARISONS_AT_ONCE", at_once)
        places, found = run(parties, protocol, numbers(values))
    place = np.argsort(np.argsort(-values, axis=0, kind="stable"), axis=0)
    expected = (place == np.arange(count)[:, None, None]) & (values >= 3)
    assert (places == expected).all()
    assert (found == (expected * values).sum(1)).all()


@pytest.mark.parametrize("parties", [2, 3])
def test_a_matrix_serves_many_products(parties):
    matrix, one, other = (np.random.default_rng(n).integers(-(2**28), 2**28, (n, 7)) for n in (3, 1, 5))

    def protocol(matrix, *vectors):
        return tuple(map(SharedMatrix(matrix).times, vectors))

    first, second = run(parties, protocol, *map(numbers, (matrix, one, other)))
    assert (first == matrix @ one.T).all()
    assert (second == matrix @ other.T).all()
