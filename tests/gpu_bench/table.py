"""Turns the benchmark's samples into its table. Usage: table.py SAMPLES.json"""

import json
import math
import statistics
import sys
from pathlib import Path

from intervals import Estimate, estimate

PERCENT_TARGETS = {
    ("launch-bound", "cutrace"): 1.5,
    ("launch-bound", "cutrace, off"): 0.75,
    ("launch-bound", "cutrace, stopped"): 0.5,
    ("gpu-bound", "cutrace"): 0.5,
    ("decoding", "cutrace"): 0.5,
}
# A peer's cost is taken at the low end of its interval.
SHARES_OF_PEERS = {
    ("launch-bound", "cutrace"): ("nsys", "apart", 1 / 10),
    ("launch-bound", "cutrace, tensors"): ("memory history", "switched", 1),
    ("launch", "cutrace"): ("nsys", "apart", 1 / 3),
    ("getter", "cutrace"): ("nsys", "apart", 1 / 3),
}
IN_NANOSECONDS = ("launch", "getter")


def cost(samples, workload, tool, method):
    pairs = samples.get(f"{workload}/{tool}/{method}")
    if not pairs:
        return None
    if method == "apart":
        pairs = zip(pairs, samples[f"{workload}/bare/apart"], strict=True)
    else:
        # Both orders together, since the second turn of a pair may always be the quicker.
        orders = zip(pairs[::2], pairs[1::2], strict=True)
        pairs = [((a[0] + b[0]) / 2, (a[1] + b[1]) / 2) for a, b in orders]
    if workload in IN_NANOSECONDS:
        return estimate([1e9 * (on - off) for on, off in pairs])
    # A mean of plain ratios would be raised by noise alone.
    logarithm = estimate([math.log(on / off) for on, off in pairs])
    ratio = math.exp(logarithm.value)
    return Estimate(100 * (ratio - 1), 100 * ratio * logarithm.margin)


def text(figure, unit):
    return f"{figure.value:+.2f} ± {figure.margin:.2f} {unit}" if figure else ""


def limits_for(samples, workload, tool):
    limits = [PERCENT_TARGETS[workload, tool]] if (workload, tool) in PERCENT_TARGETS else []
    if (workload, tool) in SHARES_OF_PEERS:
        peer, method, share = SHARES_OF_PEERS[workload, tool]
        theirs = cost(samples, workload, peer, method)
        limits.append(share * (theirs.value - theirs.margin))
    return limits


def show(samples):
    """False unless every target is surely met."""
    verdicts = []

    def judge(figure, limits):
        verdicts.extend(figure.verdict(limit) for limit in limits)
        return "; ".join(f"at most {limit:.2f}: {figure.verdict(limit)}" for limit in limits)

    for workload in dict.fromkeys(key.split("/")[0] for key in samples if key.endswith("apart")):
        bare = statistics.median(samples[f"{workload}/bare/apart"])
        unit = "ns" if workload in IN_NANOSECONDS else "%"
        print(f"\n{f'{workload}, bare {1e6 * bare:.3f} us':34}{'apart':>24}{'switched':>22}")
        keys = sorted(
            key for key in samples if key.startswith(f"{workload}/") and "bare" not in key
        )
        for tool in dict.fromkeys(key.split("/")[1] for key in keys):
            apart, switched = (cost(samples, workload, tool, m) for m in ("apart", "switched"))
            verdict = judge(switched, limits_for(samples, workload, tool))
            print(f"  {tool:32}{text(apart, unit):>24}{text(switched, unit):>22}  {verdict}")
    print()
    for key, title, unit, scale, limit in (
        ("writer", "writer thread", "% of a core", 100, 5),
        ("start/plain", "start-up without CUDA", "ms", 1e3, 1),
        ("start/cuda", "start-up with CUDA", "ms", 1e3, 20),
    ):
        if samples.get(key):
            figure = estimate([scale * value for value in samples[key]])
            print(f"{title:34}{text(figure, unit):>30}  {judge(figure, [limit])}")
    if samples.get("size/nsys"):
        (ours,), (theirs,) = samples["size/cutrace"], samples["size/nsys"]
        verdicts.append("met" if ours <= theirs / 3 else "MISSED")
        print(f"bytes for each kernel: {ours:.1f}, and {theirs:.1f} for nsys: {verdicts[-1]}")
        print(f"kernels in a launch-bound step: {samples['kernels in a step'][0]}")
    return set(verdicts) <= {"met"}


if __name__ == "__main__":
    sys.exit(0 if show(json.loads(Path(sys.argv[1]).read_text())) else 1)
