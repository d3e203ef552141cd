import pytest

from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables import DatasetConfig, files, read_table


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    """These tests' files are whole as soon as they are written."""
    monkeypatch.setattr(files, "QUIET_SECONDS", 0)
    monkeypatch.setattr(files, "CUT_QUIET_SECONDS", 0)


@pytest.fixture
def read(tmp_path):
    """Write a file's text or bytes, and read it with some settings."""

    def read(content, name="data.csv", features=None, **settings):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(DatasetConfig(path=path, **settings), features)

    return read


@pytest.fixture
def refusal(read):
    """The message for the owner with which a file is refused."""

    def refusal(content, **settings):
        with pytest.raises(OwnDataError) as caught:
            read(content, **settings)
        assert str(caught.value) == caught.value.kind
        assert not any(character.isdigit() or character in "/`" for character in caught.value.kind)
        return caught.value.detail

    return refusal
