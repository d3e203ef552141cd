"""Broken columns are refused by their owner, and drift is reported to it."""

import re
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.client.conftest import cli  # noqa: F401
from tests.servers import Cluster, eventually
from veilboost.boosting.data import Column
from veilboost.errors import DataError
from veilboost.estimators import VeilboostRegressor
from veilboost.party.drift.guards import broken_columns
from veilboost.party.drift.profiles import Profile, profiles_of
from veilboost.services.api import LookupRequest
from veilboost.services.children import ReservedPort
from veilboost.services.errors import ServiceError


def customers(seed, rows=4000):
    random = np.random.default_rng(seed)
    firm = random.random(rows) < 0.06
    return pd.DataFrame(
        {
            "firm": firm * 1.0,
            "balance": random.lognormal(5, 1, rows) * np.where(firm, 500, 1),
            "age": np.where(firm, np.nan, random.integers(18, 80, rows)),
            "debt": random.lognormal(5, 2, rows) * (random.random(rows) < 0.6),
            "change": random.normal(size=rows),
            "fee": 5.0,
            "hollow": np.nan,
        }
    )


def judged(table, seed):
    def columns(frame):
        return [Column(name, frame[name].to_numpy(np.float32)) for name in frame]

    found = broken_columns(columns(table), profiles_of(columns(customers(seed + 100))))
    return [(one.column, one.kind) for one in found]


@pytest.mark.parametrize("seed", range(5))
def test_only_gross_breakage_is_refused(seed):
    new = customers(seed)
    for name in ("balance", "age", "debt", "change"):
        for factor, kind in ((np.nan, "blank"), (100, "larger"), (0.01, "smaller")):
            assert judged(new.assign(**{name: new[name] * factor})[:500], seed) == [(name, kind)]
        assert not judged(new.assign(**{name: new[name] * 3}), seed)
        assert not judged(new.nlargest(200, name), seed)
    assert not judged(new[new["firm"] == 1], seed)
    assert not judged(new[:99] * np.nan, seed)
    assert not judged(new.assign(fee=np.nan), seed) and not judged(new.assign(fee=500, hollow=1), seed)
    assert judged(new[new["firm"] == 1].assign(change=np.nan), seed) == [("change", "blank")]


def test_figures_of_categories_go_by_name():
    profile = Profile.of(Column("plan", np.repeat([0, 1, np.nan], [100, 60, 40]), ("a", "b")))
    now = Column("plan", np.repeat([0, 1, 2, np.nan], [50, 10, 30, 10]), ("b", "new", "a"))
    shares = [(0.3, 0.5), (0.5, 0.3), (0.1, 0.2), (0.1, 1e-4)]
    stability = sum((new - old) * np.log(new / old) for new, old in shares)
    expected = {"stability": stability, "missing": 0.1, "unseen": 0.1}
    assert profile.figures(profile.bins(now, {"a", "b"})) == pytest.approx(expected, abs=1e-6)


def stability(then, now):
    edges = np.r_[-np.inf, np.unique(np.quantile(then, np.arange(1, 10) / 10, method="inverted_cdf")), np.inf]
    old, new = (pd.cut(one, edges).value_counts().to_numpy() / len(one) for one in (then, now))
    return ((new - old) * np.log(new / old)).sum()


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    """The telco knows 1,000 of the bank's 1,200 people, and 500 others who spend more."""
    cluster, port = Cluster(tmp_path_factory.mktemp("drift"), ("bank", "telco")), ReservedPort()
    cluster.config("telco").model_copy(update={"metrics": port.address}).write(cluster.path("telco"))
    random = np.random.default_rng(0)
    spend = random.integers(100, 900, 1700) + 500.0 * (np.arange(1700) >= 1200)
    bank = {"id": range(1200), "income": random.integers(1, 50, 1200), "y": (spend[:1200] > 500) * 1}
    with cluster:
        cluster.spend, cluster.bank, cluster.telco_metrics = (
            spend[200:],
            cluster.offer("bank", "all", bank),
            port,
        )
        assert (
            cluster.train(tables(cluster, "all", cluster.spend), model="m", join="left").state == "succeeded"
        )
        yield cluster
    port.close()


def tables(lender, name, spend):
    return lender.bank, lender.offer("telco", name, {"id": range(200, 1700), "spend": spend})


def test_each_owner_gets_the_drift_of_its_own_rows(lender, cli):  # noqa: F811
    first = lender.score("m", tables(lender, "same", lender.spend))
    still = {"stability": 0, "missing": 0, "unseen": 0}
    assert lender.owner("telco").job(first.id).summary["drift"] == {
        "columns": {"spend": {"rows": 1000} | still}
    }
    assert lender.owner("bank").job(first.id).summary["drift"]["scores"] == {"score": {"rows": 1200} | still}

    job, then = lender.score("m", tables(lender, "risen", lender.spend * 1.5)), lender.spend[:1000]
    expected = still | {"stability": stability(then, then * 1.5), "unseen": np.mean(then * 1.5 > then.max())}
    found = lender.owner("telco").job(job.id).summary["drift"]["columns"]["spend"]
    assert found == pytest.approx(expected | {"rows": 1000}, abs=1e-6)
    assert lender.owner("bank").job(job.id).summary["drift"]["scores"]["score"]["stability"] > 0.1
    shown = cli(f"owner show {job.id} -c", lender.path("telco")).out
    assert re.search(rf"spend +1,?000 +{expected['stability']:.3f} +0.0%", shown)

    with urlopen(f"http://{lender.telco_metrics.address}/metrics") as answer:
        text = answer.read().decode()
    [family] = (
        one for one in text_string_to_metric_families(text) if one.name == "veilboost_stability_index"
    )
    [sample] = (one for one in family.samples if one.labels["dataset"] == "risen")
    assert sample.value == found["stability"] and "spend" not in text
    assert sample.labels["column"] == lender.owner("telco").model("m").aliases["spend"]


def test_a_broken_batch_is_refused_until_its_owner_accepts_that_breakage(lender, cli):  # noqa: F811
    def score(spend):
        return lender.score("m", tables(lender, "batch", spend))

    job = score(lender.spend * 100)
    assert (job.error.code, job.error.party) == ("data", "telco")
    assert "spend" not in job.error.message + lender.log("hub") + lender.log("bank")
    assert "id tags" not in str(lender.audit("telco", job.id))
    with pytest.raises(ServiceError, match="no broken column"):
        lender.owner("bank").accept(job.id)
    command = re.search("'spend'.*`veilboost (owner accept .*?)`", lender.owner("telco").job(job.id).error)[1]
    cli(f"{command} -c", lender.path("telco"))
    assert score(lender.spend * 100).state == "succeeded"
    assert score([""] * 1500).state == "failed"
    assert score(lender.spend).state == "succeeded"
    assert score(lender.spend * 100).state == "failed"
    # Who matched plays no part: here all who do are blank.
    assert score(np.r_[[np.nan] * 1000, lender.spend[1000:]]).state == "succeeded"


def test_the_last_good_table_serves_until_a_broken_one_is_accepted(lender):
    datasets, telco = tables(lender, "live", lender.spend), lender.owner("telco")

    def lookup():
        request = LookupRequest(model="m", datasets=datasets, ids=list(map(str, range(150, 350))))
        return lender.api.lookup(request).rows

    good = lookup()
    tables(lender, "live", [""] * 1500)
    assert lookup() == good
    [job] = (one for one in telco.jobs() if one.kind == "lookup")
    assert f"owner accept {job.id}" in job.error
    assert job.summary["drift"]["columns"]["spend"]["rows"] == 300
    telco.accept(job.id)
    eventually(lambda: lookup() != good)
    for _ in range(6):
        lookup()
    found = telco.job(job.id).summary["drift"]["columns"]["spend"]
    assert (found["rows"], found["missing"]) == (1000, 1)


def test_one_flag_accepts_on_one_machine(cli):  # noqa: F811
    table = customers(0, 200).rename_axis("id")
    table[["firm", "change"]].to_csv("bank.csv")
    table[["debt"]].to_csv("telco.csv")
    cli("local train bank=bank.csv telco=telco.csv --label firm --rounds 1")
    (table[["debt"]] * 100).to_csv("telco.csv")
    predict = "local predict bank=bank.csv telco=telco.csv --out scores.csv"
    assert "--accept" in cli(predict, code=1).err
    cli(f"{predict} --accept Debt")
    assert pd.read_csv("scores.csv")["score"].count() == 200


def test_one_keyword_accepts_in_an_estimator():
    table = customers(0, 200)[["change", "debt"]]
    fitted = VeilboostRegressor({"bank": ["change"], "telco": ["debt"]}, n_estimators=1).fit(
        table, table["debt"]
    )
    with pytest.raises(DataError, match="'debt' is blank"):
        fitted.predict(table.assign(debt=np.nan))
    assert len(fitted.set_params(accept="debt").predict(table.assign(debt=np.nan))) == 200
