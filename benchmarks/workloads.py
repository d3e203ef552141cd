"""The benchmark's tables: scikit-learn's `make_classification`, with half the columns informative."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import duckdb
import numpy as np
from sklearn.datasets import make_classification

from veilboost.boosting.data import Column, Targets

TEST_ROWS = 20_000


@dataclass(frozen=True)
class Workload:
    rows: int
    columns: int
    bins: int
    depth: int
    missing: float = 0  # The share of cells.
    monotone: bool = False  # Whether the first column must not lower the score.

    @property
    def params(self) -> dict[str, object]:
        return {
            "objective": "binary:logistic",
            "eta": 0.3,
            "lambda": 1,
            "max_bin": self.bins,
            "max_depth": self.depth,
        }

    def __str__(self) -> str:
        notes = [f"{self.missing:.0%} missing"] * bool(self.missing) + ["monotone"] * self.monotone
        return ", ".join([f"{self.rows:,} x {self.columns}, {self.bins} bins, depth {self.depth}", *notes])


WORKLOADS = {
    "small": Workload(10_000, 20, 32, 5),
    "medium": Workload(100_000, 20, 32, 5),
    "long": Workload(500_000, 20, 32, 5),
    "large": Workload(1_000_000, 50, 32, 5),
    "bureau": Workload(50_000, 300, 32, 4, missing=0.2),
}


@dataclass(frozen=True)
class Case:
    """One job to time, and the variant of SecretFlow to time beside it."""

    workload: Workload
    trees: int = 4
    parties: int = 2
    shaped: bool = False
    params: dict[str, object] = field(default_factory=dict)
    holdout: float | None = None
    peer: str | None = None
    peer_trees: int = 2


@dataclass(frozen=True)
class Rows:
    features: np.ndarray
    labels: np.ndarray
    more: dict[str, np.ndarray] = field(default_factory=dict)  # Further columns of the first party.

    def shards(self, parties: int) -> list[np.ndarray]:
        return np.array_split(self.features, parties, axis=1)

    def columns(self, parties: int, monotone: bool = False) -> list[list[Column]]:
        """Each party's table, for a job in memory."""
        return [
            [
                Column(f"x{number}", values.copy(), monotone=int(monotone and not party and not number))
                for number, values in enumerate(shard.T)
            ]
            for party, shard in enumerate(self.shards(parties))
        ]

    @property
    def targets(self) -> Targets:
        return Targets(self.labels[None].astype(float))

    def write(self, folder: Path, name: str, parties: int, suffix: str = "parquet") -> list[Path]:
        """One file for each party. The first has the label `y`."""
        paths = [folder / f"{name}-{party}.{suffix}" for party in range(parties)]
        for party, (shard, path) in enumerate(zip(self.shards(parties), paths, strict=True)):
            columns = {f"x{number}": np.ascontiguousarray(values) for number, values in enumerate(shard.T)}
            database = duckdb.connect().execute("SET enable_progress_bar = false")
            database.register(
                "shard",
                {"id": np.arange(len(shard)), **columns, **({} if party else {"y": self.labels} | self.more)},
            )
            database.execute("COPY shard TO ?", [str(path)])
        return paths


@lru_cache(maxsize=1)
def generate(workload: Workload) -> tuple[Rows, Rows]:
    """Training rows, and TEST_ROWS others."""
    rows, columns = workload.rows, workload.columns
    features, labels = make_classification(
        rows + TEST_ROWS, columns, n_informative=columns // 2, random_state=0
    )
    features = features.astype(np.float32)
    features[np.random.default_rng(0).random(features.shape, np.float32) < workload.missing] = np.nan
    return Rows(features[:rows], labels[:rows]), Rows(features[rows:], labels[rows:])
