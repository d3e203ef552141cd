"""Arrays on disk, against NumPy on the same arrays in memory."""

import numpy as np
import pytest

from veilboost.boosting import long_arrays
from veilboost.services.spill import Gather, Spill, in_memory
from veilboost.services.state import holding
from veilboost.services.tags import TAG, find_tags, sort_tags


@pytest.fixture
def spill(tmp_path, monkeypatch):
    monkeypatch.setattr(long_arrays, "ROWS", 16)
    return Spill(tmp_path)


@pytest.mark.parametrize("length", [1, 16, 17, 64, 150])
@pytest.mark.parametrize("asked", [0, 16, 33, 128])
def test_rows_are_gathered_sorted_and_found_as_in_memory(spill, length, asked):
    random = np.random.default_rng([length, asked])
    tags = np.frombuffer(random.bytes(16 * length), TAG)
    texts = np.array([f'é"\n{row}' for row in range(length)], "T")
    rows = random.integers(length, size=asked) * random.integers(2, size=asked)  # half are one row

    def stored(array):
        return spill.collect(np.array_split(array, 7))

    assert in_memory(stored(tags)) == (length <= 16)
    for array in (tags, texts):
        assert Gather(spill, stored(rows), length)(stored(array))[:].tolist() == array[rows].tolist()
        assert stored(array)[length - 1] == array[-1]
    order, ordered = sort_tags(spill, stored(tags))
    assert (order[:].tolist(), ordered[:].tobytes()) == (tags.argsort().tolist(), np.sort(tags).tobytes())
    wanted = np.append(np.sort(tags)[rows], np.frombuffer(bytes(16) + b"\xff" * 16, TAG))
    assert find_tags(spill, stored(wanted), ordered)[:].tolist() == [*rows, -1, -1]


def test_an_array_on_disk_is_never_read_whole_by_mistake(spill):
    array = spill.collect([np.arange(20.0)])
    for mistake in (np.isnan, np.unique, lambda one: one == 3):
        with pytest.raises(TypeError):
            mistake(array)


def test_files_are_private_and_those_of_a_killed_server_go_when_it_starts(spill, tmp_path):
    array = spill.collect([np.arange(20)])
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")] == [0o700, 0o600]
    with holding(tmp_path):
        assert ([path.name for path in tmp_path.rglob("*")], len(array)) == (["lock"], 20)
