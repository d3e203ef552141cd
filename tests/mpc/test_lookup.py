import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.mpc.harness import flags, numbers, party_counts, quick, run, within
from veilboost.mpc.lookup import pick_and_sum, tabulate, untabulate
from veilboost.mpc.masked import MaskedBits
from veilboost.mpc.rings import WIDE


@quick
@given(party_counts, st.integers(1, 20), st.integers(1, 130), st.sampled_from([48, 53, 64]), st.data())
def test_picked_entries_add_up_exactly(parties, count, rows, bits, data):
    random, limit = np.random.default_rng(rows), 1 << bits - 1
    tables = random.choice(np.array(data.draw(within(limit)), dtype=object), (count, 4))
    tables[:, :2] = -limit, limit - 1
    picks = random.integers(0, 4, (count, rows))
    picks[:, 0], picks[:, -1] = 0, 1

    def protocol(weights, choices):
        session, entries = weights.session, tabulate(weights, 0)
        masked = MaskedBits.of(session, entries), MaskedBits.of(session, choices.words)
        return pick_and_sum(*masked, rows, bits), untabulate(session, entries.ravel(), bits)

    low_bits = (1 << 20) - 1
    total, entries = run(
        parties,
        protocol,
        numbers(tables << 20 | low_bits, WIDE, 20),
        flags(picks[:, None] == np.arange(4)[:, None]),
    )
    assert ((total - np.take_along_axis(tables, picks, 1).sum(0)) % 2**64 == 0).all()
    assert (entries == tables.ravel()).all()
