"""Times the peers: SecretFlow, in an environment of its own, and XGBoost."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xgboost
from sklearn.metrics import roc_auc_score

from benchmarks.measurement import Timing
from benchmarks.shaping import isolated
from benchmarks.workloads import Case, Workload, generate

SECRETFLOW = "secretflow==1.14.0b0"
VARIANTS = {
    "SS-XGB": {"protocol": "SEMI2K", "field": "FM128"},
    "SS-XGB, ABY3, 64-bit": {"protocol": "ABY3", "field": "FM64"},
    "SGB": None,
}


def install_secretflow(folder: Path) -> Path:
    """It needs Python 3.10 and 1.4 GB. Returns the environment's interpreter."""
    python = folder / "bin" / "python"
    if not python.exists():
        if shutil.which("micromamba"):
            subprocess.run(
                ["micromamba", "create", "-qyp", folder, "-c", "conda-forge", "python=3.10", "pip"],
                check=True,
            )
        elif shutil.which("python3.10"):
            subprocess.run(["python3.10", "-m", "venv", folder], check=True)
        else:
            sys.exit(
                "SecretFlow needs Python 3.10: install python3.10 or micromamba, or pass --no-secretflow"
            )
    if not list(folder.glob("lib/*/site-packages/secretflow-*.dist-info")):
        subprocess.run([python, "-m", "pip", "install", "--quiet", SECRETFLOW], check=True)
    return python


def secretflow(python: Path, variant: str, case: Case) -> Timing:
    """In a network namespace with only loopback, so that the byte counters are its own."""
    workload, parties, trees = case.workload, case.parties, case.peer_trees
    training, test = generate(workload)
    with TemporaryDirectory() as name:
        folder = Path(name)
        for party, (rows, new_rows) in enumerate(
            zip(training.shards(parties), test.shards(parties), strict=True)
        ):
            np.save(folder / f"train{party}", rows)
            np.save(folder / f"test{party}", new_rows)
        np.save(folder / "labels0", training.labels.astype(float))
        job = {"parties": parties, "trees": trees, "bins": workload.bins, "depth": workload.depth}
        (folder / "job.json").write_text(json.dumps(job | {"runtime": VARIANTS[variant]}))
        script = Path(__file__).with_name("secretflow_party.py").absolute()
        command = isolated(python.absolute(), script, shaped=case.shaped)
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"SecretFlow failed:\n{run.stderr[-3000:]}")
        grown = json.loads((folder / "trees.json").read_text())
        peaks = json.loads((folder / "peaks.json").read_text())
        auc = roc_auc_score(test.labels, np.load(folder / "scores.npy"))
    seconds = [tree["seconds"] for tree in grown]
    traffic = grown[-1]["sent"] - grown[-2]["sent"]
    return Timing(
        f"SecretFlow {variant}",
        parties,
        grown[0]["ended"] - seconds[0],
        seconds,
        auc,
        traffic,
        None,
        max(peaks),
        sum(peaks),
    )


def pooled_xgboost(workload: Workload, trees: int) -> Timing:
    """On the joined table, with no privacy."""
    training, test = generate(workload)
    marks = [time.perf_counter()]
    matrix = xgboost.QuantileDMatrix(training.features, training.labels, max_bin=workload.bins)
    booster = xgboost.Booster(workload.params, [matrix])
    for tree in range(trees):
        marks.append(time.perf_counter())
        booster.update(matrix, tree)
    setup, *seconds = np.diff([*marks, time.perf_counter()]).tolist()
    return Timing(
        "XGBoost, pooled",
        1,
        setup,
        seconds,
        roc_auc_score(test.labels, booster.inplace_predict(test.features)),
    )
