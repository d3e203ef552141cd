"""The rows of a request, read by the same rules as a file."""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from veilboost.boosting.features import Feature
from veilboost.party.tables import DatasetConfig, Table, read_table


def read_rows(config: DatasetConfig, rows: Sequence[Mapping[str, Any]], features: Sequence[Feature]) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "request.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
            writer.writeheader()
            writer.writerows(rows)
        return read_table(config.model_copy(update={"path": (path,)}), features)
