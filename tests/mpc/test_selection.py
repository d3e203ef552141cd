import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mpc.harness import flags, party_counts, quick, run
from veilboost.mpc.rings import pack, unpack
from veilboost.mpc.selection import PrivateMatrix, Selection, block_size, fold, folded_words, unfold


@quick
@given(party_counts, st.sampled_from([1, 5, 40, 700]), st.sampled_from([1, 16, 17, 200, 4500]), st.data())
def test_a_selection_is_the_product_over_bits(parties, selections, columns, data):
    random = np.random.default_rng(columns)
    sizes = [32 * data.draw(st.integers(1, 3)) for _ in range(parties)]
    own = [random.integers(0, 2, (data.draw(st.integers(0, size)), columns)) for size in sizes]
    whole = np.vstack(
        [np.pad(rows, [(0, size - len(rows)), (0, 0)]) for rows, size in zip(own, sizes, strict=True)]
    )
    chosen = random.integers(0, 2, (selections, len(whole)))
    last = slice(columns // 65 * 64, columns)

    def protocol(bits):
        matrix = PrivateMatrix(bits.session, sizes, pack(own[bits.session.index or 0]), columns)
        selection = Selection(bits, sizes)
        return selection.of(matrix), selection.of(matrix, last)

    expected = chosen.astype(np.float32) @ whole.astype(np.float32) % 2
    everything, some = run(parties, protocol, flags(chosen))
    assert (everything == expected).all()
    assert (some == expected[:, last]).all()


@pytest.mark.parametrize(("rows", "alignment"), [(64, 32), (96, 32), (19_200, 32), (960, 96), (1 << 17, 512)])
def test_folding_keeps_an_odd_number_of_rows_in_one_block(rows, alignment):
    chosen = np.zeros((4, rows), bool)
    chosen[0, 0] = chosen[1, -1] = chosen[2, [rows - alignment, rows - 2, rows - 1]] = True
    block = block_size(rows, alignment)

    def protocol(bits):
        folded = fold(unpack(bits.words, rows), block)
        assert folded.shape == (4, folded_words(rows, block))
        return unfold(bits.session, folded, block, rows)

    assert (run(3, protocol, flags(chosen)) == chosen).all()
