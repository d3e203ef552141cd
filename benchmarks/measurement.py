"""What the benchmark records for one system on one workload."""

import statistics
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    system: str
    parties: int
    setup_seconds: float  # From the tables to the start of the first tree.
    tree_seconds: list[float]
    auc: float
    tree_bytes: float | None = None
    tree_rounds: int | None = None
    peak_bytes: int | None = None  # Of the largest process.
    total_peak_bytes: int | None = None  # The sum of every process's peak.

    @property
    def seconds_per_tree(self) -> float:
        """The median after the first tree, in which some systems compile."""
        return statistics.median(self.tree_seconds[1:])


def peak_memory(process: int | str = "self") -> int:
    """The most resident bytes that a process has had."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM"))


def table(header: list[str], rows: list[list[str]]) -> str:
    """As Markdown."""
    return "\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
