"""What the containers of the Compose demo do with their volumes."""

from veilboost.coordinator.config import CoordinatorConfig
from veilboost.demo.containers import _upgrade
from veilboost.demo.tables import PARTIES
from veilboost.party.config import PartyConfig
from veilboost.services.tokens import Tokens


def test_the_volumes_of_release_0_1_get_partners_consent_and_a_token_with_parties(tmp_path):
    party, hub = tmp_path / "party.toml", tmp_path / "hub.toml"
    party.write_text(
        'role = "party"\nname = "bank"\nlisten = "0.0.0.0:7400"\n'
        '[policy]\nmin_trees = 1\nmax_jobs = 7\n[datasets.customers]\npath = "bank.csv"\n'
    )
    hub.write_text('role = "coordinator"\nname = "coordinator"\nlisten = "0.0.0.0:7400"\n')
    (tmp_path / "state/tokens").mkdir(parents=True)
    for name in ("demo-1234", "alice"):
        record = f'version = 1\nname = "{name}"\ncreated = "2026-12-01T10:00:00Z"\n'
        (tmp_path / f"state/tokens/{name}.token").write_text(record)
    _upgrade(party)
    _upgrade(hub)
    config = PartyConfig.load(party)
    assert config.datasets["customers"].partners == tuple(PARTIES)
    assert (config.policy.approve_models, config.policy.max_jobs) == (False, 7)
    roles = {token.name: token.role for token in Tokens(CoordinatorConfig.load(hub)).list()}
    assert roles == {"demo-1234": "admin", "alice": "viewer"}
