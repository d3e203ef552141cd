"""The model file, the audit log and the ledger, without servers."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers import eventually
from veilboost.boosting.errors import ModelFormatError
from veilboost.party.audit import AuditLog, broken_lines
from veilboost.party.config import Policy
from veilboost.party.ledger import Ledger
from veilboost.party.models import StoredPart
from veilboost.services.errors import ServiceError
from veilboost.services.files import replacing
from veilboost.services.specs import ScoreSpec


@pytest.fixture(scope="module")
def model_file(cluster, trained):
    path = cluster.config("bank").state / "models" / f"{trained.id}.part"
    eventually(path.exists)
    return path.read_bytes()


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(where=st.floats(0, 1, exclude_max=True), junk=st.binary(max_size=8), cut=st.integers(1, 10_000))
def test_a_changed_model_file_is_never_read(model_file, where, junk, cut):
    start = int(where * len(model_file))
    changed = model_file[:start] + junk + model_file[start + cut :]
    if changed != model_file:
        with pytest.raises(ModelFormatError):
            StoredPart.from_bytes(changed)


def test_a_later_format_is_refused_by_name(model_file):
    assert StoredPart.from_bytes(model_file).to_bytes() == model_file
    body = model_file[:-32].replace(b'"version":2', b'"version":3', 1)
    with pytest.raises(ModelFormatError, match="this release"):
        StoredPart.from_bytes(body + hashlib.sha256(body).digest())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model"
    path.write_text("old")
    with pytest.raises(OSError, match="No space"), replacing(path) as draft:
        draft.write_text("ne")
        raise OSError("No space left on device")
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "old")]


def test_an_edit_of_the_audit_log_shows_and_a_torn_line_harms_no_other(tmp_path):
    path = tmp_path / "audit.jsonl"
    for number in range(3):
        AuditLog(path).record("event", number=number)
    assert broken_lines(path) == []
    path.write_bytes(path.read_bytes()[:-20])
    AuditLog(path).record("event", number=3)
    assert broken_lines(path) == [3]
    path.write_text(path.read_text().replace('"number": 0', '"number": 9'))
    assert broken_lines(path) == [2, 3]


def test_budgets_count_a_job_once_survive_a_restart_and_renew(tmp_path, monkeypatch):
    policy, ledger = Policy(max_jobs=1), Ledger("bank", tmp_path / "db")
    job = {
        "kind": "score",
        "datasets": ("bank/a", "telco/a"),
        "label_party": "bank",
        "model": "m",
        "base": "m",
    }
    for name in ("first", "second"):
        ledger.enter(ScoreSpec(id=name, **job))
    with pytest.raises(ServiceError, match="other settings"):
        ledger.enter(ScoreSpec(id="first", **job | {"base": "other"}))
    ledger.charge_job("first", policy)
    ledger = Ledger("bank", tmp_path / "db")
    ledger.charge_job("first", policy)
    with pytest.raises(ServiceError, match="max_jobs"):
        ledger.charge_job("second", policy)
    monkeypatch.setattr("veilboost.party.ledger.time.time", lambda: 1e11)
    ledger.charge_job("second", policy)
