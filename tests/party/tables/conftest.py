import os

import pytest

from tests.party.tables import stores
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables import DatasetConfig, files, read_table


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    """These tests' files are whole as soon as they are written."""
    monkeypatch.setattr(files, "QUIET_SECONDS", 0)
    monkeypatch.setattr(files, "CUT_QUIET_SECONDS", 0)


def _need(program, name):
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs {name}; .ci/sources installs it")


@pytest.fixture(scope="session")
def postgres():
    _need(stores.POSTGRES, "PostgreSQL")
    with stores.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def minio():
    _need(stores.MINIO, "MinIO")
    with stores.minio() as server:
        yield server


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
