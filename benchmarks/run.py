"""Time Veilboost beside SecretFlow and XGBoost, in one run, and print the tables of docs/performance.md.

    python -m benchmarks.run [--only small medium ...] [--no-secretflow] [--steps]

Run it alone: all processes share this machine's cores. It takes about fifteen minutes and 7 GiB. It
needs Linux, with `unshare`, `ip` and `tc`. With --steps it only counts the bytes of each protocol step.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks import ours, peers, steps
from benchmarks.measurement import Timing, table
from benchmarks.workloads import WORKLOADS, Case
from veilboost.boosting.warmup import warm_up

SMALL, MEDIUM, LONG, BUREAU = (WORKLOADS[name] for name in ("small", "medium", "long", "bureau"))
# In the order of running, so that a run that is cut short has the comparisons.
CASES = {
    "small": Case(SMALL, trees=20, peer="SS-XGB"),
    "medium": Case(MEDIUM, trees=10, peer="SGB", peer_trees=3),
    "medium-link": Case(MEDIUM, trees=10, shaped=True, peer="SGB"),
    "bureau-link": Case(replace(BUREAU, missing=0), trees=8, shaped=True, peer="SGB"),
    "long": Case(LONG),
    "holdout": Case(LONG, holdout=0.2),
    "subsample": Case(LONG, params={"subsample": 0.5}),
    "bureau": Case(BUREAU, trees=3),
    "monotone": Case(replace(BUREAU, monotone=True), trees=2),
    **{f"{parties}-parties": Case(MEDIUM, trees=3, parties=parties) for parties in (3, 4, 8)},
}
ON_REQUEST = {"large": Case(WORKLOADS["large"], trees=2, peer="SGB")}
FIGURES = {"scoring": ours.score, "prompt": ours.from_the_prompt}
HEADER = ["Case", "System", "s/tree", "Slower by", "MB/tree", "Rounds", "Set-up s", "Peak GiB", "AUC"]


def compare(case: Case, secretflow: Path | None) -> Iterator[Timing]:
    """Veilboost comes first."""
    yield ours.train(case)
    if case.peer and secretflow:
        yield peers.secretflow(secretflow, case.peer, case)
    if case.peer and not case.shaped:
        yield peers.pooled_xgboost(case.workload, case.trees)


def row(name: str, result: Timing, baseline: Timing) -> list[str]:
    def optional(value: float | None, unit: float, digits: int) -> str:
        return "" if value is None else f"{value / unit:,.{digits}f}"

    ratio = result.seconds_per_tree / baseline.seconds_per_tree
    return [
        name,
        result.system,
        f"{result.seconds_per_tree:.3g}",
        f"{ratio:.{0 if ratio >= 10 else 1}f}x" if result.system.startswith("SecretFlow") else "",
        optional(result.tree_bytes, 1e6, 0),
        optional(result.tree_rounds, 1, 0),
        f"{result.setup_seconds:.2g}" if result.setup_seconds < 10 else f"{result.setup_seconds:.0f}",
        optional(result.peak_bytes, 1 << 30, 2),
        f"{result.auc:.4f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    known = CASES | ON_REQUEST
    parser.add_argument("--only", nargs="+", choices=[*known, *FIGURES], default=[*CASES, "scoring"])
    parser.add_argument("--steps", action="store_true")
    parser.add_argument("--no-secretflow", action="store_true")
    parser.add_argument("--secretflow-env", type=Path, default=Path("build/secretflow"))
    parser.add_argument("--out", type=Path, default=Path("build/bench.json"))
    arguments = parser.parse_args()
    cases = {name: known[name] for name in arguments.only if name in known}
    if arguments.steps:
        for name, case in cases.items():
            if not (case.shaped or case.holdout):
                print(f"\n{name}", steps.count_training(case.workload, case.parties, **case.params).table())
        return
    needs_peer = not arguments.no_secretflow and any(case.peer for case in cases.values())
    secretflow = peers.install_secretflow(arguments.secretflow_env) if needs_peer else None
    warm_up()
    records = []
    print(table(HEADER, []), flush=True)
    for name, case in cases.items():
        results = list(compare(case, secretflow))
        for result in results:
            records.append({"case": name, **asdict(result)})
            print(f"| {' | '.join(row(name, result, results[0]))} |", flush=True)
    figures = {
        figure: value
        for name, measure in FIGURES.items()
        if name in arguments.only
        for figure, value in measure(LONG).items()
    }
    print(table(["Figure", "Value"], [[name, f"{value:,.1f}"] for name, value in figures.items()]))
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_text(json.dumps({"training": records, **figures}, indent=1))


if __name__ == "__main__":
    main()
