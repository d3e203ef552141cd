"""Adverse codes open the score and the given codes' texts to the label party, and nothing else to anyone."""

import numpy as np
import pytest

from tests.boosting.disclosure.coding import codebooks, give_codes
from tests.boosting.oracle import make_data, train_shared
from tests.privacy import checks
from tests.privacy.statistics import Leak
from tests.privacy.test_options import check_coalitions, record
from tests.wrapped import wrapping
from veilboost.boosting.disclosure.codebook import ENTRY, NO_CODE, from_entry
from veilboost.mpc import ranking
from veilboost.mpc.rings import BINARY

ROWS = 257
CODES = {"scores": "label party", "adverse codes": "label party"}
AMOUNTS = checks.REASONS | {"adverse codes": "label party"}


@pytest.fixture(scope="module")
def runs():
    """The same columns. One model uses only the partner's first, and the other none of the partner's."""
    data, params = make_data(rows=ROWS), {"rounds": 2, "max_depth": 2}

    def run(column, together):
        parts = train_shared(data.but(labels=data.table[:, column]), params)
        books = codebooks(parts, together)
        return lambda **options: give_codes(parts, data.tables(2), books, **options)[0].given

    return run(3, ()), run(0, ("c4", "c5"))


def coalitions(run, monkeypatch):
    """Scoring has no lattice."""
    monkeypatch.setattr(checks, "check_lattice_noise", lambda *_: None)
    return check_coalitions(run, 2)


@pytest.mark.parametrize("amounts", [False, True])
def test_a_partner_sees_the_same_whether_or_not_its_codes_are_given(runs, amounts, monkeypatch):
    monkeypatch.setattr(ranking, "_COMPARISONS_AT_ONCE", 1)
    used, unused = runs
    other, given = record(lambda: unused(amounts=amounts, top=2))
    assert {code.party for code in given.codes} == {"bank"}
    checks.check_nothing_else_travels(other)
    checks.check_outputs(other, 0 if amounts else ROWS, AMOUNTS if amounts else CODES)
    checks.check_same_traffic(other, coalitions(lambda: used(amounts=amounts, top=2), monkeypatch))


def test_the_label_party_is_opened_no_code_but_those_given(runs):
    recording, given = record(runs[0])
    [opened] = (
        value.words.tobytes()
        for _, value in checks._exchanges(recording.sessions[0])
        if value.output == "adverse codes"
    )
    entries = [entry.tobytes() for entry in np.frombuffer(opened, ENTRY)]
    assert [from_entry(entry, ("bank", "telco")) if any(entry) else None for entry in entries] == [
        None if position == NO_CODE else given.codes[position] for position in given.chosen.ravel()
    ]
    assert [code.code for code in given.codes] == ["c3"]


def test_an_opened_ranking_is_found(runs, monkeypatch):
    def opening(original, *arguments):
        places = original(*arguments)
        places.session.open(BINARY, places.words)
        return places

    with wrapping("veilboost.mpc.ranking:_places", opening), pytest.raises(Leak):
        coalitions(runs[0], monkeypatch)
