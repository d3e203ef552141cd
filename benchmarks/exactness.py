"""Compare scores with XGBoost's on a million pre-binned rows, in memory. Exits with 1 if any differs by 1e-4.

    python -m benchmarks.exactness [--seeds 0 1 2] [--rows 1000000] [--trees 3]

Tables have 20 columns of 32 levels and trees depth 5. Odd seeds leave a tenth of the cells missing.
"""

import argparse
import sys

from tests.boosting.oracle import TOLERANCE, make_data, score, train_shared, train_xgboost

SCORED_ROWS = 100_000


def difference(seed: int, rows: int, trees: int) -> float:
    params = {"objective": "binary:logistic", "max_depth": 5, "max_bin": 32, "rounds": trees}
    data = make_data(params, seed, rows, columns=20, levels=32, missing=seed % 2 / 10)
    scored = data[:SCORED_ROWS]
    expected = train_xgboost(data, params).predict(scored.matrix())
    return float(abs(score(train_shared(data, params), scored) - expected).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trees", type=int, default=3)
    arguments = parser.parse_args()
    differences = []
    for seed in arguments.seeds:
        differences.append(difference(seed, arguments.rows, arguments.trees))
        print(f"seed {seed}: scores differ by at most {differences[-1]:.1e}", flush=True)
    sys.exit(max(differences) > TOLERANCE)


if __name__ == "__main__":
    main()
