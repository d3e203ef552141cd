"""Exports in other releases of XGBoost. VEILBOOST_XGBOOSTS lists their Pythons, as PATH lists folders."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.boosting.disclosure.support import export, frame_tables
from tests.boosting.oracle import public
from veilboost.boosting.data import Targets
from veilboost.boosting.memory import score_in_memory, train_in_memory

PYTHONS = [sys.executable, *filter(None, os.environ.get("VEILBOOST_XGBOOSTS", "").split(os.pathsep))]
ROWS = 400
TOWNS = {"Aden": 1, "Bern": -1, "Köln": 2, "Zürich": -2, "東京": 0.5}


def cases():
    """A name, parameters, targets, and the frames to score: training's own, then one of new values."""
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, ROWS)).round(1)
    numbers = pd.DataFrame({"bank.größe": np.where(x > 1.5, np.nan, x), "telco.z": z})
    signal = x + z
    many = np.stack([1000 + 50 * signal, signal / 1000])
    yield "large mean", {}, Targets(many[:1]), [numbers]
    yield "two labels", {}, Targets(many, ("a", "b")), [numbers]
    rare = Targets((signal[None] > 2) * 1.0, classes=("nein", "já"))
    yield "rare class", {"objective": "binary:logistic"}, rare, [numbers]
    yield "common class", {"objective": "binary:logistic"}, Targets(1 - rare.labels), [numbers]
    classes = Targets(np.digitize(signal, [0.5, 2])[None] * 1.0, classes=("a", "b", "c"))
    yield "classes", {"objective": "multi:softmax", "num_parallel_tree": 2}, classes, [numbers]
    for name in ("count:poisson", "reg:gamma", "reg:tweedie"):
        yield name[-5:], {"objective": name}, Targets(300 * np.exp(signal[None] / 2)), [numbers]

    towns = random.choice([*TOWNS, None], ROWS)
    towns[:4] = "Aach", "Berna", "Łódź", "zzz"
    named = numbers.assign(**{"telco.town": towns})
    new = named[:7].assign(**{"telco.town": ["Zürich", "Berm", "Kiel", "東京", "Öd", "Berna", None]})
    effect = np.exp([[TOWNS.get(town, 0) for town in towns]])
    yield "towns", {"max_bin": 5}, Targets(effect), [named, new]
    yield "towns counted", {"max_bin": 5, "objective": "count:poisson"}, Targets(effect), [named, new]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder, expected = tmp_path_factory.mktemp("exports"), {}
    for name, params, targets, frames in cases():
        params = {"rounds": 2, "max_depth": 2} | params
        parts = train_in_memory(frame_tables(frames[0]), targets, public(params))
        (folder / f"{name}.json").write_bytes(export(parts, params)[0])
        batches = [(frame.to_dict("list"), bool(number)) for number, frame in enumerate(frames)]
        (folder / f"{name}.rows").write_text(json.dumps(batches))
        expected[name] = [score_in_memory(parts, frame_tables(frame)).values.T.squeeze() for frame in frames]
    return folder, expected


@pytest.mark.parametrize("python", PYTHONS)
def test_a_release_gives_the_same_scores_or_does_not_load(python, exports):
    folder, expected = exports
    script = Path(__file__).with_name("score_export.py")
    found = json.loads(
        subprocess.run([python, "-I", script, folder], stdout=subprocess.PIPE, check=True).stdout
    )
    for name, batches in expected.items():
        if name.startswith("towns") and found["version"] < [3, 1]:
            assert found[name] is None
            continue
        for ours, theirs in zip(batches, found[name], strict=True):
            assert (abs(ours - theirs) <= 1e-5 * abs(ours).max(axis=0)).all(), name
