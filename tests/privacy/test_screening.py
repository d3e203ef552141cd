"""Screening opens rounded figures and aliases to the label party, and nothing to anyone else."""

import pytest

from tests.boosting.test_screening import example, screened
from tests.privacy import checks
from tests.privacy.statistics import Leak
from tests.privacy.test_options import ROWS, check_coalitions, record
from tests.wrapped import wrapping
from veilboost.boosting.data import Targets


def job(seed, columns=9, least=1):
    table, labels = example(seed, ROWS)
    return screened([table[:2], table[2:columns]], Targets(labels[None] * 1.0), max_bin=3, least=least)


def test_a_partner_sees_the_same_for_other_labels_and_columns_and_for_withheld_figures():
    other, found = record(lambda: job(seed=1, columns=4, least=ROWS + 1))
    assert found["rising"].auc is None
    checks.check_nothing_else_travels(other)
    checks.check_outputs(other, 0, checks.SCREENING)
    checks.check_seeds_fresh(other)
    checks.check_same_traffic(other, check_coalitions(lambda: job(seed=0), parties=2))


def test_the_label_party_is_opened_the_rounded_figures_and_no_finer_bit():
    recording, found = record(lambda: job(seed=0))
    [opened] = (
        value.words
        for _, value in checks._exchanges(recording.sessions[0])
        if value.output == "screening figures"
    )
    listed = [round(1000 * figure) for figures in found.values() for figure in figures[:2]]
    spare = [0, 500] * (64 - len(found))
    assert sorted(opened.tolist()) == sorted(listed + spare)


def test_an_opened_histogram_is_found():
    def opening(original, *arguments):
        sums = original(*arguments)
        sums.session.open(sums.ring, sums.elements)
        return sums

    with wrapping("veilboost.boosting.screening:_histogram", opening), pytest.raises(Leak):
        check_coalitions(lambda: job(seed=0), parties=2)
