"""What the README and the manual tell readers to type."""

import re
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import mean_tweedie_deviance, root_mean_squared_error

from tests.boosting.evaluation.support import validated
from tests.boosting.oracle import make_data, score
from tests.extent import long
from tests.snippets import ROOT, blocks, run
from veilboost.boosting.params import OBJECTIVES
from veilboost.party.config import PartyConfig, Policy


def follow(page, folder):
    """CI itself runs the `make` commands, and the container tests those of Docker."""
    wanted = [block for block in blocks(page) if not re.search(r"^make |docker ", block[1], re.MULTILINE)]
    return "".join(run(language, text, folder) for language, text in wanted)


def test_the_readme_alone_gets_new_rows_scored(tmp_path):
    assert "[2861 rows x 1 columns]" in follow("README.md", tmp_path)
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["id"].equals(pd.read_csv(tmp_path / "new_bank.csv")["id"])
    known = scores["id"].isin(pd.read_csv(tmp_path / "new_telco.csv")["id"])
    assert scores["score"].between(0, 1).equals(known)
    assert "<Model risk: binary:logistic, 5 rounds" in follow("docs/python.md", tmp_path)


@long
def test_the_tuning_page_picks_a_set_and_rates_each_partner(tmp_path):
    output = follow("docs/tuning.md", tmp_path)
    assert "the best of 2 sets" in output and re.search(r"(?m)^telco +AUC .* better$", output)


@long
def test_the_quick_start_ends_with_a_model_that_xgboost_scores_alike(tmp_path):
    output = follow("docs/quickstart.md", tmp_path)
    assert "AUC" in output and "late_bills" in output and "nobody is unknown" in output
    assert "{'max_depth': 3}" in output
    assert "<svg" in (tmp_path / "report.html").read_text()

    scores = pd.read_csv(tmp_path / "scores.csv", index_col="id").dropna()
    assert scores.filter(regex="^(bias|reason_)").sum(axis=1).to_numpy() == pytest.approx(
        scores["margin"], abs=1e-5
    )
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    tables = [
        pd.read_csv(tmp_path / f"new_{party}.csv", index_col="id").add_prefix(f"{party}.")
        for party in ("bank", "telco", "retailer")
    ]
    joined = pd.concat(tables, axis=1).loc[scores.index, booster.feature_names]
    joined = joined.astype(dict.fromkeys(joined.select_dtypes(exclude="number"), "category"))
    assert booster.inplace_predict(joined) == pytest.approx(scores["score"].to_numpy(), abs=1e-5)


@long
def test_the_example_goes_from_screening_to_the_report_under_default_policies(tmp_path):
    output = run("python", (ROOT / "examples/credit_risk.py").read_text(), tmp_path)
    assert "telco.T1" in output and "late_bills" not in output and "not known to share" not in output
    assert re.search(r"approved model scores 4,\d+ of 5,\d+", output)
    for party in ("bank", "telco", "retailer"):
        assert PartyConfig.load(tmp_path / party / "veilboost.toml").policy == Policy()
    report = (tmp_path / "report.html").read_text()
    assert "columns help" in report and "female" in report and " to 2024-12-30" in report
    assert {"partners", "gains", "segments", "coverage", "approvals"} < {*re.findall(r'id="(\w+)"', report)}


def test_the_contributors_objective_scores_and_is_measured_rightly(monkeypatch):
    ((_, text),) = blocks("docs/contributing.md")
    name, path = re.search(r'`"(reg:.*)": "(.*)"`', (ROOT / "docs/contributing.md").read_text()).groups()
    assert name not in OBJECTIVES
    module = ModuleType(path.partition(":")[0])
    exec(text, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(OBJECTIVES, name, path)

    data = make_data({"objective": "reg:gamma"})
    params = {"objective": name, "rounds": 3, "max_depth": 3, "base_score": 1}
    params["eval_metric"], held_out = "rmse, inverse-gaussian-deviance", np.arange(len(data.table)) < 300
    parts, findings, _ = validated(data.but(held_out=held_out), params, leader=0)

    def gradients(margin, matrix):
        a, b = matrix.get_label() * np.exp(-2 * margin), np.exp(-margin)
        return b - a, b

    booster = xgboost.train({"max_depth": 3, "base_score": 0}, data[~held_out].matrix(), 3, obj=gradients)
    held = data[held_out]
    scores = np.exp(booster.predict(held.matrix()))
    assert score(parts, held) == pytest.approx(scores, rel=1e-4)
    rmse, deviance = (
        root_mean_squared_error(held.labels, scores),
        mean_tweedie_deviance(held.labels, scores, power=3),
    )
    reported, measures = parts[0].history[-1], findings.contest.joint.measures
    assert (reported["holdout-rmse"], measures["rmse"].value) == pytest.approx((rmse, rmse), rel=1e-3)
    assert reported["holdout-inverse-gaussian-deviance"] == pytest.approx(deviance, rel=1e-3)
    assert measures["deviance"].value == pytest.approx(deviance, rel=1e-3)
    assert findings.contest.intervals["deviance"][1] < 0


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                file
            )
