"""Scores each NAME.json in a folder on the rows in NAME.rows. It needs only xgboost and pandas."""

import json
import sys
from pathlib import Path

import pandas as pd
import xgboost


def score(booster, rows, safely):
    frame = pd.DataFrame(rows)
    for name, known in json.loads(booster.attr("categories") or "{}").items():
        text = frame[name]
        if safely:
            text = text.map(lambda cell: cell.encode("ascii", "backslashreplace").decode(), "ignore")
            text = text.where(text.isin(known) | text.isna(), known[-1])
        frame[name] = text.astype("category")
    return booster.predict(xgboost.DMatrix(frame, enable_categorical=True, nthread=1)).tolist()


scores = {"version": [int(part) for part in xgboost.__version__.split(".")[:2]]}
for file in Path(sys.argv[1]).glob("*.json"):
    try:
        booster = xgboost.Booster({"nthread": 1}, model_file=str(file))
    except xgboost.core.XGBoostError:
        scores[file.stem] = None
        continue
    scores[file.stem] = [
        score(booster, *batch) for batch in json.loads(file.with_suffix(".rows").read_text())
    ]
print(json.dumps(scores))
