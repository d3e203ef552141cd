import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from veilboost.party.tables.ids import canonical


def with_ids(ids):
    return "id,x\n" + "".join(f'"{one}",1\n' for one in ids)


@pytest.mark.parametrize("marker", ["NULL", "nan", "#N/A", "\\N", "(null)", "-", "#REF!", "Unknown", "-999"])
def test_a_marker_for_missing_is_no_id(read, refusal, marker):
    assert f"{marker!r} in line 3" in refusal(with_ids(["a", marker, "0"]), missing=[-999, 0])


def test_the_owner_has_the_last_word_on_markers(read, refusal):
    assert read(with_ids(["NA", "DE"]), categories="id").ids.tolist() == ["NA", "DE"]
    assert read(with_ids(["0", "1"]), missing=0).ids.tolist() == ["0", "1"]
    assert "'0' in line 2" in refusal(with_ids(["0", "1"]), missing_in={"id": 0})


@pytest.mark.parametrize("written", ["100000.0", "100000,00", "100,000", "1e+05", "1.0E5", "1.00000E+05"])
def test_one_number_is_one_id(read, refusal, written):
    table = read(with_ids([written]))
    assert table.ids.tolist() == [written] and table.find(["100000", written]).tolist() == [0, 0]
    assert "Keep one row" in refusal(with_ids([written, "100000"]))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 2**53 - 1))
def test_a_whole_number_keeps_its_identity_through_a_float(number):
    assert canonical(repr(float(number))) == canonical(f"{number:,}") == str(number)


def test_ids_that_only_look_alike_stay_apart(read):
    table = read(with_ids(["1", "01", "1.000", "1.10", "1.1", "1e0", "C1"]))
    assert table.find(["C1\x00", "C1 "]).tolist() == [-1, 6]


@pytest.mark.parametrize(
    "ids",
    [
        [f"{990000195000001 + 7 * row}000" for row in range(20)] + ["99000019500000123X"],
        [f"{400012345678901 + row}0" for row in range(40)],
        ["9.9E+17", "9.9E+17"],
        ["1.23457E+11"],
        ["1.2345678901234568e+17"],
        ["9007199254740992.0"],
    ],
)
def test_rounded_ids_are_named(refusal, ids):
    assert "spreadsheet" in refusal(with_ids(ids))


def test_long_ids_that_end_in_zero_by_chance_are_sound(read):
    assert len(read(with_ids(range(10**15, 10**15 + 1000)))) == 1000


def test_a_nul_character_is_damage(refusal):
    assert "NUL" in refusal(with_ids(["a", "C1\x00"]))
