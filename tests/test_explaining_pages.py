"""The manual's pages on screening, validation and explaining, run as a reader would."""

import pandas as pd

from tests.extent import long
from tests.snippets import blocks, run


@long
def test_the_screening_page_runs(tmp_path):
    output = "".join(run(*block, tmp_path) for block in blocks("docs/screening.md"))
    assert "INFORMATION VALUE" in output and "telco." in output


@long
def test_the_commands_and_snippets_run_and_xgboost_gives_the_same_scores(tmp_path):
    output = "".join(run(*block, tmp_path) for block in blocks("docs/validation.md"))
    assert output.count("The partners' columns help") == 2

    commands, (language, snippet) = blocks("docs/explaining.md")
    run(*commands, tmp_path)
    run(language, snippet + "scores.to_csv('exported.csv')", tmp_path)
    ours = pd.read_csv(tmp_path / "scores.csv", index_col="id")["score"].dropna()
    theirs = pd.read_csv(tmp_path / "exported.csv", index_col="id").squeeze()
    pd.testing.assert_series_equal(ours, theirs, atol=1e-5, check_names=False, check_like=True)
