"""How format1.tar.xz was made: `python make_format1.py OUT`, with release 0.1 installed. Today's will not do.

It fills the empty folder /srv/veilboost with made-up tables, a deployment of three parties and a hub on the
manual's ports, a `veilboost local` folder and a pickled estimator. expected.json has what that release said.
"""

import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import veilboost
from veilboost.services import api, membership

ROOT = Path("/srv/veilboost")
PORTS = {"hub": 7400, "bank": 7401, "telco": 7402, "shop": 7403}
LOGISTIC = {"objective": "binary:logistic", "max_depth": 3, "rounds": 10}

DATASETS = {
    "bank": """
[datasets.customers]
path = "../tables/bank.csv"
label = "defaulted"
exclude = ["grade", "loss", "paid_late", "exposure"]
partners = ["telco", "shop"]

[datasets.grades]
path = "../tables/bank.csv"
label = "grade"
include = ["income", "housing"]
partners = ["telco"]

[datasets.losses]
path = "../tables/bank.csv"
label = "loss"
weight = "exposure"
include = ["income", "opened", "salaried"]
partners = ["telco"]

[datasets.both]
path = "../tables/bank.csv"
label = ["defaulted", "paid_late"]
include = ["accounts"]
partners = ["telco"]

[datasets.counts]
path = "../tables/bank.csv"
label = "defaulted"
include = ["accounts"]
partners = ["telco"]

[datasets.applicants]
path = "../tables/new_bank.csv"
partners = ["telco", "shop"]
uses = ["score"]
""",
    "telco": """
[datasets.customers]
path = "../tables/telco.csv"
id = "msisdn"
missing = -999
partners = ["bank", "shop"]

[datasets.counts]
path = "../tables/telco.csv"
id = "msisdn"
include = ["late_bills"]
monotone_constraints = { late_bills = 1 }
partners = ["bank"]

[datasets.applicants]
path = "../tables/new_telco.csv"
id = "msisdn"
missing = -999
partners = ["bank", "shop"]
uses = ["score"]
""",
    "shop": """
[datasets.customers]
path = "../tables/shop.csv"
date_format = "%d/%m/%Y"
decimal = ","
categories = "branch"

[datasets.applicants]
path = "../tables/new_shop.csv"
date_format = "%d/%m/%Y"
decimal = ","
categories = "branch"
""",
}
CONSENT = {"allow_export": "true", "allow_importance": "true", "allow_reason_codes": "true"}
POLICIES = {
    "bank": CONSENT,
    "telco": CONSENT,
    "shop": CONSENT
    | {
        "min_common_rows": 50,
        "min_trees": 5,
        "min_metric_rows": 60,
        "max_jobs": 500,
        "max_scored_rows": 1_000_000,
        "budget_days": 7,
        "max_memory_gib": 8,
        "approve_jobs": "true",
        "release_scores": "true",
    },
}
# Each model's data set at the bank and at the telco, and its parameters.
PAIRS = {
    "partitions": ("customers", "customers", LOGISTIC | {"max_cat_to_onehot": 2}),
    "classes": ("grades", "customers", LOGISTIC | {"objective": "multi:softprob", "max_depth": 2}),
    "dart": ("losses", "customers", {"booster": "dart", "rate_drop": 0.3, "max_depth": 2}),
    "vectors": ("both", "customers", LOGISTIC | {"multi_strategy": "multi_output_tree", "max_depth": 2}),
    "monotone": ("counts", "counts", LOGISTIC | {"max_depth": 2}),
}


def write_tables(rows=640, new=40):
    random = np.random.default_rng(1)
    ids = [f"C{number}" for number in range(rows)]
    income, late, accounts = (
        random.normal(size=rows),
        random.integers(0, 6, rows),
        random.integers(0, 5, rows),
    )
    opened, bought = random.integers(0, 3000, (2, rows))
    housing, plan, branch = (random.integers(0, count, rows) for count in (3, 7, 4))
    salaried, data, basket = random.random(rows) < 0.6, random.gamma(2, 3, rows), random.gamma(3, 9, rows)
    no_income, no_data = random.random((2, rows)) < 0.15
    risk = np.where(no_income, 1, -income) + 0.5 * (late - 2.5) + 0.4 * (accounts - 2) + 1.5 * (plan % 2)
    risk += np.sum([opened > 1500, bought < 900, housing == 1, branch == 2, no_data, ~salaried], axis=0)
    risk += np.sum([basket < 20, data > 8], axis=0) - 3.5

    def dates(days):
        return pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D")

    tables = {
        "bank": {
            "id": ids,
            "income": np.where(no_income, np.nan, (40_000 + 9000 * income).round(2)),
            "accounts": accounts,
            "opened": dates(opened),
            "housing": np.array(["owner", "tenant", "mortgage"])[housing],
            "salaried": salaried,
            "exposure": random.integers(1, 4, rows),
            "defaulted": (random.logistic(size=rows) < risk).astype(int),
            "paid_late": (random.logistic(size=rows) < late - 2).astype(int),
            "grade": np.array(["A", "B", "C"])[np.digitize(risk + random.normal(size=rows), [-1, 1])],
            "loss": (1000 + 200 * risk + random.normal(0, 50, rows)).round(2),
        },
        "telco": {
            "msisdn": ids,
            "late_bills": late,
            "data_gb": np.where(no_data, -999, data.round(1)),
            "plan": np.array(["basic", "plus", "família", "max", "student", "work", "prepaid"])[plan],
        },
        "shop": {
            "id": ids,
            "basket": basket.round(2),
            "last_order": dates(bought).strftime("%d/%m/%Y"),
            "branch": 100 + branch,
        },
    }
    (ROOT / "tables").mkdir()
    for party, columns in tables.items():
        table = pd.DataFrame(columns).sample(frac=1, random_state=random)
        style = {"index": False} | ({"sep": ";", "decimal": ","} if party == "shop" else {})
        table[table.index >= new].to_csv(ROOT / f"tables/{party}.csv", **style)
        fresh = table[table.index < new].drop(
            columns=["exposure", "defaulted", "paid_late", "grade", "loss"], errors="ignore"
        )
        fresh[: new - (party == "telco")].to_csv(ROOT / f"tables/new_{party}.csv", **style)


def command(member, *words):
    done = subprocess.run([sys.executable, "-m", "veilboost", *words], cwd=ROOT / member, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def set_up():
    from veilboost.coordinator.config import CoordinatorConfig
    from veilboost.party.config import PartyConfig

    for name, port in PORTS.items():
        settings = {"name": name, "listen": f"127.0.0.1:{port}"}
        hub = name == "hub"
        config = CoordinatorConfig(**settings, rest="127.0.0.1:8080") if hub else PartyConfig(**settings)
        membership.init_member(ROOT / name, config)
    for name in PORTS:
        command(name, "cards", "add", *(f"../{other}/cards/{other}.card" for other in PORTS))
    for party, policy in POLICIES.items():
        lines = (path := ROOT / party / "veilboost.toml").read_text().splitlines()
        for setting, value in policy.items():
            (at,) = [n for n, line in enumerate(lines) if line.lstrip("# ").startswith(f"{setting} = ")]
            lines[at] = f"{setting} = {value}"
        path.write_text("\n".join(lines) + "\n" + DATASETS[party])
    return command("hub", "tokens", "create", "alice").strip()


@contextmanager
def serving(token):
    servers = []
    for name in PORTS:
        role = "coordinator" if name == "hub" else "party"
        start = [sys.executable, "-m", f"veilboost.{role}", "veilboost.toml", "--supervised"]
        servers.append(
            subprocess.Popen(start, cwd=ROOT / name, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
    assert all(server.stdout.readline() for server in servers)
    with veilboost.RemoteFederation(token=token, config=ROOT / "bank/veilboost.toml") as federation:
        yield federation
    for server in servers:
        server.communicate()


def sheet(frame):
    return json.loads(frame.to_json(orient="index", double_precision=12))


def approved(federation, job):
    for update in federation.coordinator.watch(job.id):
        if update.state == "waiting":
            command("shop", "owner", "approve", job.id)
            return federation.wait(job, progress=False)


def deployment():
    expected = {"token": (token := set_up()), "scores": {}, "split_counts": {}}
    pair, trio = (dict.fromkeys(list(DATASETS)[:count], "applicants") for count in (2, 3))
    with serving(token) as federation:
        tables = dict.fromkeys(trio, "customers")
        approved(
            federation, federation.submit(tables, LOGISTIC, name="risk", holdout=0.25, request_key="one")
        )
        risk = federation.model("risk")
        job = approved(federation, risk.submit(trio, reasons=True))
        export = approved(federation, federation.coordinator.export(api.DiscloseRequest(model="risk")))
        gains = approved(federation, federation.coordinator.importance(api.DiscloseRequest(model="risk")))
        expected["results"] = [
            [one.id, file, federation.read(one, file).decode()]
            for one, file in [(job, "scores.csv"), (export, "model.json"), (gains, "importance.json")]
        ]
        expected["validation"] = risk.validation.model_dump(mode="json")
        for name, (bank, telco, params) in PAIRS.items():
            model = federation.train({"bank": bank, "telco": telco}, params, name=name, progress=False)
            expected["scores"][name] = sheet(model.predict(pair))
        counts = {"bank": "counts", "telco": "counts"}
        expected["split_counts"] = risk.split_counts()
        job = federation.submit(counts, LOGISTIC | {"max_depth": 2, "rounds": 16}, name="resumed")
        next(update for update in federation.coordinator.watch(job.id) if update.rounds_done >= 8)
        federation.cancel(job)
        expected["cancelled"] = job.id
        assert federation.job(job).state == "cancelled"
        expected["jobs"] = {job.id: [job.kind, job.state] for job in federation.jobs()}

    # The state is kept as it stands now. A copy goes on, to show what the cancelled job comes to.
    shutil.copytree(ROOT, kept := ROOT.with_name("kept"))
    with serving(token) as federation:
        federation.wait(federation.resume(job), progress=False)
        expected["resumed"] = sheet(federation.model("resumed").predict(pair))
    shutil.rmtree(ROOT)
    kept.rename(ROOT)
    return expected


def local():
    tables = {party: ROOT / f"tables/{party}.csv" for party in ("bank", "telco")}
    new = {party: ROOT / f"tables/new_{party}.csv" for party in tables}
    tables["bank"] = veilboost.Dataset(tables["bank"], exclude=["grade", "loss", "paid_late", "exposure"])
    tables["telco"] = veilboost.Dataset(tables["telco"], id="msisdn", missing=-999)
    with veilboost.LocalFederation(ROOT / "run") as federation:
        model = federation.train(tables, LOGISTIC | {"rounds": 3}, label="defaulted", progress=False)
        scores = sheet(model.predict(new))
    # The deployment's state is still in the -wal files, as that release left it. Here it is in the databases.
    for path in ROOT.glob("run/members/*/state/*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return scores


def estimator():
    bank = pd.read_csv(ROOT / "tables/bank.csv")
    parties = {"bank": ["income"], "telco": ["accounts", "housing"]}
    columns = bank[["income", "accounts", "housing"]]
    fitted = veilboost.VeilboostClassifier(parties, n_estimators=3, max_depth=2).fit(
        columns, bank["defaulted"]
    )
    (ROOT / "estimator.pickle").write_bytes(pickle.dumps(fitted))
    return fitted.predict_proba(columns.head(20))[:, 1].tolist()


def lasting(name, host, days, make=membership.make_certificate):
    """Valid from 2020 for three centuries, so that no test depends on the date."""
    with mock.patch.object(membership, "datetime", mock.Mock(now=lambda _: datetime(2020, 1, 2, tzinfo=UTC))):
        return make(name, host, 110_000)


def anonymous(entry):
    entry.uname = entry.gname = ""
    return None if entry.name.endswith(".log") else entry


if __name__ == "__main__":
    membership.make_certificate = lasting
    write_tables()
    expected = deployment() | {"local": local(), "estimator": estimator()}
    (ROOT / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        archive.add(ROOT, ".", filter=anonymous)
