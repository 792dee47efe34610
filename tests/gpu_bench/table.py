"""Prints the benchmark's table and verdicts. Usage: table.py SAMPLES.json..."""

import contextlib
import json
import statistics
import sys
from pathlib import Path

from costs import FIGURES, IN_NANOSECONDS, cost, visits
from plans import SERVED, STEADY
from targets import judge


def cell(samples, workload, *which):
    with contextlib.suppress(KeyError):
        added = cost(samples, workload, *which)
        unit = "ns" if workload in IN_NANOSECONDS else "%"
        return f"{added.value:+.2f} ± {added.margin:.2f} {unit}"
    return ""


def print_rows(samples, workload, bare_seconds, tools, figure="mean"):
    print(
        f"\n{f'{workload}, {figure} {1e6 * bare_seconds:.3f} us':36}{'apart':>24}{'switched':>22}"
    )
    for tool in tools:
        apart, switched = (cell(samples, workload, tool, m, figure) for m in ("apart", "switched"))
        print(f"  {tool:34}{'' if tool == 'bare' else apart:>24}{switched:>22}")


def show(samples):
    """False if a figure is over its must."""
    samples = dict(samples)
    for workload, plan in STEADY.items():
        if f"{workload}/bare/apart" in samples:
            bare = statistics.median(visits(samples, workload, "bare").values())
            print_rows(samples, workload, bare, plan.tools[1:])
    for workload, plan in SERVED.items():
        for figure, of in FIGURES.items() if f"{workload}/bare/on" in samples else ():
            bare = of(samples[f"{workload}/bare/on"])
            print_rows(samples, workload, bare, plan.tools[:-1], figure)
    print()
    return judge(samples)


if __name__ == "__main__":
    parts = [json.loads(Path(path).read_text()) for path in sys.argv[1:]]
    sys.exit(0 if show({key: each for part in parts for key, each in part.items()}) else 1)
