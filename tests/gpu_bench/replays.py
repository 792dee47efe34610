"""What cutrace adds to the mean and the p99 of decoding by graph, from the first replay."""

import sys
import tempfile

from harness import LIBRARY, output_of
from intervals import estimate
from toolkit import HERE

TARGETS = {"mean": 0.005, "p99": 0.02}
ROUNDS, REPLAYS = 5, 10_000


def main() -> int:
    command = [sys.executable, HERE / "workloads/graph_jobs.py", "decoding", REPLAYS]
    costs: dict[str, list[float]] = {figure: [] for figure in TARGETS}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            bare, traced = (
                output_of(*command, env=env, cwd=folder).split()
                for env in ({}, {"LD_PRELOAD": LIBRARY})
            )
            for figure, before, after in zip(TARGETS, bare, traced, strict=True):
                costs[figure].append(float(after) / float(before) - 1)
    verdicts = []
    for figure, target in TARGETS.items():
        cost = estimate(costs[figure])
        verdicts.append(cost.verdict(target))
        print(f"{figure} replay: {cost.value:+.2%} ± {cost.margin:.2%}, {verdicts[-1]}")
    return int("MISSED" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
