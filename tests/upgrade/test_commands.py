"""What release 0.1 told its readers to type still works."""

import pandas as pd
import xgboost

from tests.extent import long
from tests.snippets import blocks, run

pytestmark = long


def follow(page, folder):
    return "".join(run(language, text, folder) for language, text in blocks(f"tests/upgrade/{page}-0.1.md"))


def test_the_readme(tmp_path):
    assert "[2861 rows x 1 columns]" in follow("readme", tmp_path)
    scores = pd.read_csv(tmp_path / "scores.csv")
    known = scores["id"].isin(pd.read_csv(tmp_path / "new_telco.csv")["id"])
    assert scores["score"].between(0, 1).equals(known)


def test_the_quick_start(tmp_path):
    output = follow("quickstart", tmp_path)
    for words in ("AUC", "late_bills", "nobody is unknown", "{'max_depth': 3}"):
        assert words in output
    assert "<svg" in (tmp_path / "report.html").read_text()
    assert "reason_telco" in pd.read_csv(tmp_path / "scores.csv")
    assert xgboost.Booster(model_file=tmp_path / "model.json").num_boosted_rounds() == 10
