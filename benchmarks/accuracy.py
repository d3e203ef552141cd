"""Held-out accuracy of the real servers beside XGBoost on the pooled table, with the same settings.

    python benchmarks/accuracy.py DATA_FOLDER [--only adult breast] [--splits N] [--json]

docs/accuracy.md lists the files that the folder must hold. The parties' files get the published cells
untouched, each party's rows in its own order. XGBoost's matrix is parsed here, without Veilboost's reader.
"""

import argparse
import csv
import gzip
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xgboost
from numpy.typing import NDArray
from sklearn.metrics import d2_tweedie_score, r2_score, roc_auc_score

from veilboost import LocalFederation

PARTIES = ("bank", "telco", "shop")
ROUNDS = 20
PARAMS = {"max_depth": 5, "eta": 0.3, "max_bin": 32}
HELD_OUT = 0.25

Cells = NDArray[np.str_]
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Yardstick:
    name: str
    of: Callable[[Floats, Floats], float]
    tolerance: float


METRICS = {
    "binary:logistic": Yardstick("AUC", roc_auc_score, 0.005),
    "reg:squarederror": Yardstick("R²", r2_score, 0.005),
    "count:poisson": Yardstick("Explained deviance", partial(d2_tweedie_score, power=1), 0.01),
    "multi:softprob": Yardstick("Accuracy", lambda labels, scores: np.mean(scores.argmax(1) == labels), 0.01),
}


@dataclass(frozen=True)
class PublicTable:
    """Two `files` with an `id` are two parties' halves. Without one they are the training and test rows."""

    files: tuple[str, ...]
    label: str
    objective: str = "binary:logistic"
    splits: int = 5
    id: str | None = None
    delimiter: str = ","
    dropped: tuple[str, ...] = ()


def halves(name: str) -> tuple[str, ...]:
    return f"fate/{name}_hetero_guest", f"fate/{name}_hetero_host"


SOURCES = {
    "adult": PublicTable(("adult_train", "adult_test"), "income"),
    "bank_full": PublicTable(("bank_full",), "y", delimiter=";"),
    "credit_default": PublicTable(("credit_default",), "default.payment.next.month", id="ID"),
    "telco_churn": PublicTable(("telco_churn",), "Churn", id="customerID"),
    "breast": PublicTable(halves("breast"), "y", splits=20, id="id"),
    "ionosphere": PublicTable(halves("ionosphere_scale"), "label", splits=20, id="sid"),
    "california_housing": PublicTable(("california_housing",), "median_house_value", "reg:squarederror"),
    # The two dropped columns add up to the label.
    "bike_hour": PublicTable(
        ("bike_hour",), "cnt", "count:poisson", id="instant", dropped=("casual", "registered")
    ),
    "letter": PublicTable(("letter",), "lettr", "multi:softprob", splits=1),
    "vehicle": PublicTable(halves("vehicle_scale"), "y", "multi:softprob", id="id"),
}


def bare(cells: Cells) -> Cells:
    return np.strings.strip(cells, ' "')


def load(folder: Path, source: PublicTable) -> tuple[list[Cells], int | None]:
    """Each party's cells, and how many rows are for training if the publisher says so.

    The header is row 0 and the ID is column 0. All parties have one row order. The first has the label last.
    """
    files = []
    for name in source.files:
        with gzip.open(folder / f"{name}.csv.gz", "rt") as stream:
            files.append(
                np.array([line.rstrip("\n").split(source.delimiter) for line in stream if line.strip()])
            )
    if len(files) == 2 and source.id:
        guest, host = (np.vstack([one[:1], one[1:][np.argsort(one[1:, 0])]]) for one in files)
        if not np.array_equal(guest[:, 0], host[:, 0]):
            raise SystemExit(f"{source.files} should have the same IDs in their first column")
        label = guest[0].tolist().index(source.label)
        return [np.column_stack([np.delete(guest, label, axis=1), guest[:, label]]), host], None
    cells = np.vstack([files[0], *(one[1:] for one in files[1:])])
    names = bare(cells[0]).tolist()
    ids = cells[:, names.index(source.id)] if source.id else np.array(["id", *map(str, range(1, len(cells)))])
    features = [
        index for index, name in enumerate(names) if name not in (source.id, source.label, *source.dropped)
    ]
    parties = [np.column_stack([ids, cells[:, own]]) for own in np.array_split(features, len(PARTIES))]
    parties[0] = np.column_stack([parties[0], cells[:, names.index(source.label)]])
    return parties, len(files[0]) - 1 if len(files) == 2 else None


def pooled_column(cells: Cells) -> tuple[Floats, str]:
    """The values, and XGBoost's letter for their type."""
    with suppress(ValueError):
        return np.array([float(cell or "nan") for cell in cells]), "q"
    with suppress(ValueError):
        return np.array([float(date.fromisoformat(cell).toordinal()) for cell in cells]), "q"
    return np.unique(cells, return_inverse=True)[1].astype(np.float64), "c"


def joint_scores(
    federation: LocalFederation, parties: list[Cells], source: PublicTable, train: Rows, test: Rows
) -> Floats:
    with TemporaryDirectory() as folder:

        def files(purpose: str, rows: Rows) -> dict[str, Path]:
            paths = {party: Path(folder, f"{party}_{purpose}.csv") for party in PARTIES[: len(parties)]}
            for index, (cells, path) in enumerate(zip(parties, paths.values(), strict=True)):
                own = np.random.default_rng(index).permutation(rows) if index else rows
                path.write_text(
                    "".join(source.delimiter.join(row) + "\n" for row in cells[np.r_[0, own + 1]])
                )
            return paths

        params = {"objective": source.objective, "rounds": ROUNDS, **PARAMS}
        model = federation.train(
            files("train", train), params, id=source.id or "id", label=source.label, progress=False
        )
        model.predict_to_csv(files("test", test), Path(folder, "scores.csv"))
        model.delete()
        with Path(folder, "scores.csv").open(newline="") as stream:
            return np.array([row[1:] for row in list(csv.reader(stream))[1:]], np.float64).squeeze()


def compare(
    federation: LocalFederation, folder: Path, name: str, splits: int | None = None
) -> dict[str, float]:
    """The metric's mean over the splits: joint, pooled, and pooled on the label party's columns alone."""
    source = SOURCES[name]
    parties, published = load(folder, source)
    cells = bare(np.hstack([parties[0][1:, 1:-1], *(one[1:, 1:] for one in parties[1:])]))
    columns, kinds = zip(*map(pooled_column, cells.T), strict=True)
    matrix = np.column_stack(columns)
    labels, _ = pooled_column(np.strings.rstrip(bare(parties[0][1:, -1]), "."))
    params = {"objective": source.objective, "tree_method": "hist", "max_cat_to_onehot": 1000, "nthread": 1}
    if source.objective == "multi:softprob":
        classes, labels = np.unique(labels, return_inverse=True)
        params["num_class"] = len(classes)

    def plain_scores(width: int, train: Rows, test: Rows) -> Floats:
        learn, score = (
            xgboost.DMatrix(
                matrix[rows, :width], labels[rows], feature_types=list(kinds[:width]), enable_categorical=True
            )
            for rows in (train, test)
        )
        return np.asarray(xgboost.train(params | PARAMS, learn, ROUNDS).predict(score), np.float64)

    results = []
    for seed in range(1 if published else splits or source.splits):
        order = np.arange(len(labels)) if published else np.random.default_rng(seed).permutation(len(labels))
        train, test = np.split(order, [published or round(len(labels) * (1 - HELD_OUT))])
        scores = (
            joint_scores(federation, parties, source, train, test),
            plain_scores(len(kinds), train, test),
            plain_scores(parties[0].shape[1] - 2, train, test),
        )
        results.append([METRICS[source.objective].of(labels[test], one) for one in scores])
    joint, pooled, alone = np.mean(results, axis=0).tolist()
    shape = {"rows": len(labels), "parties": len(parties), "splits": len(results)}
    return {**shape, "veilboost": joint, "pooled": pooled, "difference": joint - pooled, "alone": alone}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument(
        "--splits", type=int, help="random splits of each set; default: more for smaller sets"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a data set")
    arguments = parser.parse_args()
    if not arguments.json:
        print("| Data set | Rows | Parties | Splits | Metric | Veilboost | Pooled | Difference | Alone |")
        print("|---|---:|---:|---:|---|---:|---:|---:|---:|")
    beyond = []
    for name in arguments.only:
        with LocalFederation() as federation:
            result = compare(federation, arguments.folder, name, arguments.splits)
        metric = METRICS[SOURCES[name].objective]
        line = (
            "| `{name}` | {rows:,} | {parties} | {splits} | {metric} | {veilboost:.4f} | {pooled:.4f} "
            "| {difference:+.4f} | {alone:.4f} |"
        ).format(name=name, metric=metric.name, **result)
        print(json.dumps({"name": name, **result}) if arguments.json else line, flush=True)
        if abs(result["difference"]) > metric.tolerance:
            beyond.append(name)
    if beyond:
        raise SystemExit(f"Too far from pooled XGBoost: {', '.join(beyond)}")


if __name__ == "__main__":
    main()
