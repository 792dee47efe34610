"""What a tool adds, from the benchmark's samples."""

import math
import statistics

from intervals import Estimate, estimate, resampled
from plans import SERVED

IN_NANOSECONDS = ("launch", "getter")
FIGURES = {
    "mean": statistics.fmean,
    "p50": statistics.median,
    "p99": lambda times: sorted(times)[len(times) * 99 // 100],
}


def visits(samples, workload, tool):
    """Seconds, by round and pass."""
    return {(r, p): seconds for r, p, seconds in samples[f"{workload}/{tool}/apart"]}


def steady_cost(samples, workload, tool, method):
    pairs = samples[f"{workload}/{tool}/{method}"]
    if method == "apart":
        bare = visits(samples, workload, "bare")
        pairs = [(own, bare[key]) for key, own in visits(samples, workload, tool).items()]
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


def served_cost(samples, workload, tool, method, figure):
    def percent(pairs):
        traced, untraced = map(FIGURES[figure], zip(*pairs, strict=True))
        return 100 * (traced / untraced - 1)

    without = f"{workload}/bare/on" if method == "apart" else f"{workload}/{tool}/off"
    pairs = list(zip(samples[f"{workload}/{tool}/on"], samples[without], strict=True))
    return resampled(percent, pairs, SERVED[workload].visits[-1])


def cost(samples, workload, tool="cutrace", method="switched", figure="mean"):
    """In percent, or else in nanoseconds. A KeyError if it was not measured."""
    if workload in SERVED:
        return served_cost(samples, workload, tool, method, figure)
    return steady_cost(samples, workload, tool, method)
