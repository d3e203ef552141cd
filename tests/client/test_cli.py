"""The `veilboost` command."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer

from tests.extent import long
from tests.servers import HUB, eventually
from veilboost.cli import app
from veilboost.cli.tables import make_datasets

SMALL = "--rounds 3 -p objective=binary:logistic -p max_depth=3"
PEOPLE = "bank/people telco/people shop/people"


@pytest.fixture
def files(cli, frames):
    for party, frame in frames.items():
        frame.to_csv(f"{party}.csv", index=False)


def scores_in(path):
    return pd.read_csv(path, index_col=0)["score"]


def test_local_train_then_predict(cli, frames, people):
    frames["bank"].assign(leak=frames["bank"]["y"]).to_csv("bank.csv", index=False)
    telco = frames["telco"].rename(columns={"id": "msisdn"})
    telco[:100].to_csv("first.csv", index=False)
    telco[100:].to_csv("second.csv", index=False)
    tables = "bank=bank.csv telco=first.csv telco=second.csv"
    flags = "--id id --id telco=msisdn --label y --exclude leak -p scale_pos_weight=2"
    report = json.loads(cli(f"local train {tables} {flags} --dir run {SMALL} --json").out)
    assert report["rows"] == 300 and report["setup_seconds"] > 0 and report["summary"]["positive"] == "1"
    for key in ("seconds_per_tree", "bytes_per_tree", "rounds_per_tree"):
        assert len(report[key]) == 3 and min(report[key]) > 0

    outcome = cli("local predict telco=second.csv bank=bank.csv --dir run --out scores.csv")
    scores, expected = scores_in("scores.csv"), people.xgboost_scores({"scale_pos_weight": 2})
    assert scores.index.tolist() == frames["bank"]["id"].tolist()
    assert scores.dropna().to_dict() == pytest.approx(
        {one: expected[one] for one in telco["msisdn"][100:]}, abs=1e-4
    )
    assert "100 unmatched" in outcome.out and scores.index[scores.isna()][0] in outcome.out

    before = Path("bank.csv").read_bytes()
    assert "overwritten" in cli(f"local predict {tables} --dir run --out bank.csv", code=1).err
    assert Path("bank.csv").read_bytes() == before


def test_local_shows_the_details_of_a_data_error_and_resumes_once_it_is_mended(cli, files, frames):
    outcome = cli(f"local train bank=bank.csv telco=telco.csv --label outcome {SMALL} --json", code=1)
    assert "bank: " in outcome.err and "'outcome'" in outcome.err and not outcome.out
    frames["bank"].rename(columns={"y": "outcome"}).to_csv("bank.csv", index=False)
    assert "Trained 3 rounds" in cli("local resume").out


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("local train bank.csv telco.csv --label y", 2, "PARTY=FILE"),
        ("local train bank=bank.csv telco=telco.csv", 2, "--label"),
        ("local train bank=bank.csv --label y", 1, "2 to 8 parties"),
        ("local train bank=bank.csv telco=telco.csv --label y -p etta=1", 1, "nearest is 'eta'"),
        ("local train bank=bank.csv telco=telco.csv --label y -p eta", 2, "NAME=VALUE"),
        ("local train bank=bank.csv telco=telco.csv --label y -p eta=1 -p eta=0.5", 2, "twice"),
        ("local train bank=bank.csv telco=telco.csv --label y --id teclo=id", 2, "names no party"),
        ("local train bank=bank.csv telco=telco.csv --label y --exclude typo", 2, "no table has"),
        ("local predict bank=bank.csv telco=telco.csv --out s.csv", 1, "nothing has been trained"),
        ("models --config other.toml delete risk", 2, "put --config after `delete`"),
        ("jobs", 1, "no coordinator is named"),
        ("party", 1, "cannot read veilboost.toml"),
        ("init bank --address bank", 2, "HOST:PORT"),
        ("demo --tables-only", 1, "would be overwritten"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(cli, files, line, code, message):
    assert message in cli(line, code=code).err
    assert sorted(path.name for path in Path().iterdir()) == ["bank.csv", "telco.csv"]


def test_flags_reach_the_right_parties(cli, files):
    formats = {"id": ["id"], "missing": ["-1", "telco=-9", "telco=x"], "decimal": ["bank=,"]}
    columns = {"weight": "w", "categories": ["BANK_first", "telco.a.b"]}
    tables = make_datasets({"bank": ["bank.csv"], "telco": ["telco.csv"]}, formats, columns)
    assert tables["bank"].settings == {
        "id": "id",
        "missing": "-1",
        "decimal": ",",
        "weight": "w",
        "categories": ["BANK_first"],
    }
    assert tables["telco"].settings == {"id": "id", "missing": ["-9", "x"], "categories": ["a.b"]}


def test_check_shows_columns_as_plain_text_and_fails_on_a_problem(cli):
    Path("t.csv").write_text("id,[red]a\x1b[2J,b\n1,5,x\n2,,y\n2,7,y\n")
    outcome = cli("check t.csv", code=1)
    assert "[red]a\\x1b[2J" in outcome.out and "33.3%" in outcome.out and "'2'" in outcome.err
    assert json.loads(cli("check t.csv --json", code=1).out)["repeated_ids"] == 1


def test_members_are_set_up_with_cards(cli):
    made = cli("init bank --address 127.0.0.1:7401 --dir bank").out
    cli("init hub --role coordinator --address 127.0.0.1:7400 --dir hub")
    fingerprint = made.split("Fingerprint: ")[1].split()[0]
    assert fingerprint in cli("cards add bank/cards/bank.card -c hub/veilboost.toml").out
    assert fingerprint in cli("cards list -c hub/veilboost.toml").out
    assert "exists already" in cli("init bank --address 127.0.0.1:7401 --dir bank", code=1).err
    assert "run `veilboost coordinator`" in cli("party -c hub/veilboost.toml", code=2).err


def test_train_predict_and_lookup_in_a_federation(cli, at_bank, cluster):
    assert "Expect" in cli(f"train {PEOPLE} {SMALL} --dry-run").out
    assert "Model: by-cli" in cli(f"train {PEOPLE} {SMALL} --model by-cli").out
    expected = cluster.people.xgboost_scores()
    cli(f"predict {PEOPLE} --model by-cli --out scores.csv")
    assert scores_in("scores.csv").to_dict() == pytest.approx(expected, abs=1e-4)
    (row,) = json.loads(cli(f"lookup {PEOPLE} --model by-cli --id person-1 --json").out)
    assert row["scores"]["score"] == pytest.approx(expected["person-1"], abs=1e-4)
    assert all("by-cli" in cli(command).out for command in ("jobs", "models", "owner models"))
    assert "max_depth=3" in cli("models show by-cli").out
    cli("models delete by-cli")
    assert "by-cli" not in cli("models list").out
    assert "people" in cli("parties").out and "PROBLEM" not in cli("doctor").out
    cli("owner audit")
    cli("check people --config", cluster.path("bank"))


def test_an_owner_approves_a_job_and_alone_can_fetch_its_scores(cli, at_bank, cluster):
    with cluster.policy("bank", approve_jobs=True, release_scores=False):
        job = cli(f"predict {PEOPLE} --model shared --detach").out.strip()
        eventually(lambda: cluster.api.job(job).state == "waiting")
        assert "pending" in cli(f"owner show {job}").out
        cli(f"owner approve {job}")
        assert "succeeded" in cli(f"jobs watch {job}").out
        refused = cli(f"jobs download {job} --out scores.csv --config", cluster.path(HUB), code=1)
        assert "release_scores" in refused.err and not Path("scores.csv").exists()
        cli(f"owner download {job} --out scores.csv")
    assert len(scores_in("scores.csv")) == 400


def command_lines(command, words=()):
    yield words
    for name, child in getattr(command, "commands", {}).items():
        yield from command_lines(child, (*words, name))


def test_every_help_has_an_example_of_its_own_command(cli):
    for words in command_lines(typer.main.get_command(app)):
        example = cli(" ".join(words), "--help").out.partition("Example:")[2]
        assert " ".join(["veilboost", *words]) in example


def test_help_loads_no_large_library():
    code = "import sys, veilboost.cli; print({'numpy', 'grpc', 'pydantic', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@long
def test_the_demo_shows_that_the_partners_columns_help(cli):
    alone, joint = map(float, re.findall(r"AUC +(0\.\d+)", cli("demo").out))
    assert 0.6 < alone < joint - 0.1
    assert not list(Path().iterdir())


def test_no_result_is_written_over_a_partys_own_files(cli, at_bank, cluster):
    bank = cluster.config("bank")
    for path in (bank.datasets["people"].path[0], bank.key, cluster.path("bank")):
        before = path.read_bytes()
        for command in (f"predict {PEOPLE} --model shared", "export --model shared", "owner download any"):
            assert "overwritten" in cli(command, "--out", path, code=1).err
        assert path.read_bytes() == before


def test_ctrl_c_cancels_the_job_and_says_how_to_go_on(cli, at_bank, cluster):
    command = [
        *("env", "--default-signal=INT"),  # a shell's background job would pass on that it is ignored
        sys.executable,
        "-m",
        "veilboost",
        "train",
        *PEOPLE.split(),
        "--rounds=5000",
        "--model=stopped",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "rows. Expect" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    job = cluster.api.jobs(1)[0]
    if not job.ended:
        cluster.api.cancel(job.id)
    assert (process.returncode, job.model, job.state) == (130, "stopped", "cancelled"), said
    assert f"veilboost jobs resume {job.id}" in said and "Traceback" not in said


def test_a_terminal_that_cannot_show_a_value_gets_it_escaped(tmp_path, monkeypatch):
    (tmp_path / "names.csv").write_text("id,name\n1,Zoë\n2,Al\n", encoding="utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    command = [sys.executable, "-m", "veilboost", "check", tmp_path / "names.csv"]
    assert rb"Zo\xeb" in subprocess.run(command, check=True, capture_output=True).stdout
