"""Screening and the choice of columns by alias, on real servers and through every interface."""

import httpx
import numpy as np
import pytest
import xgboost

import veilboost
from tests.boosting.test_screening import ROUNDING, plain_figures
from tests.servers import HUB, PARAMS, eventually
from veilboost.party import codes
from veilboost.services.api import ScreenRequest

PEOPLE = {"bank": "people", "telco": "people"}
SMALL = PARAMS | {"rounds": 1, "max_depth": 2}


@pytest.fixture
def bank(cluster):
    with veilboost.RemoteFederation(cluster.grpc, cluster.token, config=cluster.path("bank")) as federation:
        yield federation


def assert_figures(columns, people, aliases):
    """`aliases` are those of the people's first columns, in order."""
    found = {one["alias"]: (one["information_value"], one["auc"], one["missing"]) for one in columns}
    assert found.keys() == set(aliases)
    assert list(found.values()) == sorted(found.values(), key=lambda figures: -figures[0])
    for alias, values in zip(aliases, people.features.T, strict=False):
        assert found[alias] == pytest.approx(plain_figures(values * 1.0, people.labels), abs=ROUNDING)


def test_on_default_policies_a_partner_approves_and_only_aliases_travel(cli, at_bank, bank, cluster):
    cluster.offer("telco", "named", cluster.people.tables["telco"], aliases={"TELCO_first": "T01 "})
    tables, closed = PEOPLE | {"telco": "named"}, {"allow_screening": False, "hide_column_names": True}
    with cluster.policy("telco", **closed), cluster.policy("bank", **closed, release_scores=False):
        charged, job = (
            cluster.jobs_charged("telco"),
            cli("screen bank/people telco/named --detach").out.strip(),
        )
        assert f"owner approve {job}" in eventually(
            lambda: (now := bank.job(job)).state == "waiting" and now.stage
        )
        assert "Gives bank each column's alias" in cli(f"owner show {job} -c", cluster.path("telco")).out
        assert not any(line["event"] == "revealed" for line in cluster.audit("telco", job))
        cli(f"owner approve {job} -c", cluster.path("telco"))
        found = bank.screening(job)
        own = {column.name: column.alias for column in found.columns if column.name}
        listed = cli("owner aliases -c", cluster.path("telco")).out.splitlines()
        [hidden] = (
            f"telco.{row[2]}" for row in map(str.split, listed) if row[:2] == ["named", "telco_second"]
        )
        aliases = [own["bank_first"], own["bank_second"], "telco.T01", hidden]
        assert_figures(found.model_dump()["columns"], cluster.people, aliases)
        assert "telco.T01" in cli(f"jobs show {job}").out and "telco_" not in found.model_dump_json()
        assert cluster.jobs_charged("telco") == charged + 1
        assert cluster.owner("telco").job(job).files == []
        opened = [one for line in cluster.audit("telco", job) for one in line.get("revealed", ())]
        assert {"kind": "screening figures", "to": "bank", "count": 1} in opened
        elsewhere = cli(f"jobs show {job} -c", cluster.path("telco"))
        assert "T01" not in elsewhere.out and "bank gets the figures" in elsewhere.err

        model = bank.train(tables, SMALL, include=[hidden], exclude=aliases[:1], progress=False)
        assert list(cluster.owner("telco").model(model.id).aliases) == ["telco_second"]
        with pytest.raises(veilboost.InputError, match="every member would see it"):
            bank.submit_screening(tables, exclude="bank.bank_first")
        # A right guess at a name is refused like a wrong one.
        for guess in ("telco_second", "telco_third"):
            refused = cli(f"train bank/people telco/named --exclude telco.{guess}", code=1).err
            assert f"no column with the alias '{guess}';" in refused and "telco_first" not in refused
    assert "bank_" not in model.job.model_dump_json() and "T01" not in cluster.log(HUB)


def test_choosing_a_partners_columns_needs_its_consent_to_screening(cli, bank, cluster):
    """Or else a guess at an alias would give that column's own AUC."""
    cluster.offer("telco", "guessed", cluster.people.tables["telco"], aliases={"telco_first": "T01"})
    tables, owner = PEOPLE | {"telco": "guessed"}, cluster.owner("telco")

    def held(job):
        eventually(lambda: bank.job(job).state == "waiting" and owner.job(job.id).state == "pending")
        bank.cancel(job)
        return job.id

    with cluster.policy("telco", allow_screening=False):
        job = held(bank.submit(tables, SMALL, include=["telco.T01", "telco.x\nOnly counts"], holdout=0.3))
        assert "\nOnly counts" not in cli(f"owner show {job} -c", cluster.path("telco")).out
        assert bank.estimate(tables, SMALL, exclude="bank.bank_first").rows
        owner.decide(screening := held(bank.submit_screening(tables)), True)
        assert bank.estimate(tables, SMALL, include="telco.T01").rows
        owner.decide(screening, False)
        held(bank.submit(tables, SMALL, exclude="telco.T01"))


def test_a_model_keeps_its_columns_for_scoring_and_added_rounds(bank, cluster):
    people, narrow = cluster.people, dict(cluster.people.tables["telco"])
    del narrow["telco_first"]
    cluster.offer("telco", "narrow", narrow)
    unwanted = ["bank.bank_first", "bank.bank_second", "telco.telco_first"]
    first = bank.train(PEOPLE, SMALL, exclude=unwanted, progress=False)
    model = bank.train(PEOPLE, rounds=1, continue_from=first, progress=False)
    assert model.info.exclude == tuple(unwanted)
    matrix = xgboost.DMatrix(people.features[:, 3:4], people.labels)
    expected = xgboost.train({"objective": "binary:logistic", "max_depth": 2}, matrix, 2).predict(matrix)
    scores = cluster.scores(model.id, ("bank/people", "telco/narrow"))
    assert [scores[key] for key in people.ids] == pytest.approx(expected, abs=1e-4)
    wider = bank.estimate(PEOPLE, continue_from=first, include=["telco.telco_first", "telco.telco_second"])
    assert wider.spec.exclude == tuple(unwanted[:2])


def test_a_refusal_to_drop_a_column_does_not_show_whether_it_is_in_a_split(bank, cluster):
    stump = bank.train(PEOPLE, SMALL | {"max_depth": 1}, progress=False)
    stump.importance()
    assert 0 in cluster.owner("telco").model(stump.id).split_counts.values()
    for alias in ("telco.telco_first", "telco.telco_second"):
        with pytest.raises(veilboost.RefusedError, match="stored model's columns"):
            bank.estimate(PEOPLE, continue_from=stump, exclude=alias)


def test_a_source_is_asked_once_for_the_columns_that_a_job_leaves_out(monkeypatch):
    asked = []
    monkeypatch.setattr(codes, "column_names", lambda dataset: asked.append(dataset) or ["a", "b", "c"])
    assert codes.find_columns("aliases", ["A", "b", "c"], ["a"], "usage") == {"A": ["a"], "b": [], "c": []}
    assert asked == ["usage"]


def test_local_added_rounds_keep_the_filter_and_scoring_does_not(federation, frames):
    some = frames | {"bank": veilboost.Dataset(frames["bank"], where="bank_first > 2", label="y")}
    first = federation.train(some, SMALL, progress=False)
    assert federation.estimate(frames, continue_from=first).rows == first.info.rows
    assert first.predict(frames)["score"].count() > first.info.rows


def test_rest_screens_a_left_join(cluster):
    people, table = (
        cluster.people,
        {name: cells[:300] for name, cells in cluster.people.tables["telco"].items()},
    )
    asked = {"datasets": [cluster.offer("telco", "some", table), "bank/people"], "label_party": "bank"}
    asked |= {"join": "left", "max_bin": 8, "include": ["telco.telco_first"]}
    headers = {"Authorization": f"Bearer {cluster.token}"}
    with httpx.Client(
        base_url=f"http://{cluster.rest}/v1", headers=headers, trust_env=False, timeout=60
    ) as rest:
        job = rest.post("/screen?wait=true", json=asked).json()
        columns = rest.get(f"/jobs/{job['id']}/files/screening.json").json()["columns"]
    [found] = (one for one in columns if one["party"] == "telco")
    expected = plain_figures(
        np.where(np.isin(people.ids, table["id"]), people.features[:, 2], np.nan), people.labels
    )
    assert (found["information_value"], found["auc"], found["missing"]) == pytest.approx(
        expected, abs=ROUNDING
    )


def test_what_cannot_be_screened_is_refused(bank, cluster):
    table = cluster.people.tables["bank"]
    counts = cluster.offer("bank", "counts", table | {"y": table["bank_first"]})
    job = cluster.wait(cluster.api.screen(ScreenRequest(datasets=(counts, "telco/people"))))
    assert "one label with two values" in job.error.message
    cluster.offer("telco", "twins", cluster.people.tables["telco"], aliases={"telco_first": "telco_second"})
    with pytest.raises(veilboost.DataError, match="`aliases` do not fit") as caught:
        bank.screen(PEOPLE | {"telco": "twins"}, progress=False)
    assert "telco_" not in str(caught.value)
    for wrong in ({"max_bin": 33}, {"exclude": ["shop.x"]}, {"holdout": 0.2}):
        with pytest.raises(veilboost.InputError, match=r"max_bin|PARTY\.ALIAS|holdout"):
            bank.screen(PEOPLE, **wrong)


def test_a_local_federation_screens_by_name(federation, frames, people):
    found = federation.screen(frames, label="y", progress=False)
    aliases = [f"{party}.{party}_{which}" for party in frames for which in ("first", "second")]
    assert_figures(found.model_dump()["columns"], people, aliases)
    assert found.weak(found.columns[-2].information_value) == [found.columns[-1].alias]
