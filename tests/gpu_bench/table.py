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
SHARES_OF_NSYS = {"launch-bound": 1 / 10, "launch": 1 / 3, "getter": 1 / 3}
# Where nsys cannot make its report, its raw stream is several times larger than this.
NSYS_REPORT_BYTES = 76
IN_NANOSECONDS = ("launch", "getter")


def visits(samples, workload, tool):
    """Seconds, by round and pass."""
    return {(r, p): seconds for r, p, seconds in samples[f"{workload}/{tool}/apart"]}


def cost(samples, workload, tool, method):
    pairs = samples.get(f"{workload}/{tool}/{method}")
    if not pairs:
        return None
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


def text(figure, unit):
    return f"{figure.value:+.2f} ± {figure.margin:.2f} {unit}" if figure else ""


def share(ours, theirs):
    """The margin allows for the worst of both intervals."""
    if theirs.value <= theirs.margin:
        return Estimate(0, math.inf)
    value = ours.value / theirs.value
    return Estimate(value, (ours.value + ours.margin) / (theirs.value - theirs.margin) - value)


def verdict_of_both(apart, switched, limit):
    """Switching is the finer measure, but cannot see a cost that lasts while cutrace is out."""
    return "MISSED" if apart.verdict(limit) == "MISSED" else switched.verdict(limit)


def judge_tool(samples, workload, tool):
    """Yields each target and its verdict."""
    apart, switched = (cost(samples, workload, tool, method) for method in ("apart", "switched"))
    if limit := PERCENT_TARGETS.get((workload, tool)):
        yield f"at most {limit}%", verdict_of_both(apart, switched, limit)
    if tool == "cutrace" and (limit := SHARES_OF_NSYS.get(workload)):
        shares = [share(c, cost(samples, workload, "nsys", "apart")) for c in (apart, switched)]
        figures = " and ".join(f"{s.value:.3f} ± {s.margin:.3f}" for s in shares)
        yield f"{figures} of nsys, at most {limit:.2f}", verdict_of_both(*shares, limit)
    if tool == "cutrace, tensors":
        theirs = cost(samples, workload, "memory history", "switched")
        yield "half the memory history", switched.verdict((theirs.value - theirs.margin) / 2)
    if tool == "cutrace, no tensors":
        default = cost(samples, workload, "cutrace", "switched")
        added = Estimate(
            default.value - switched.value, math.hypot(default.margin, switched.margin)
        )
        yield "auto adds at most 0.5 points", added.verdict(0.5)


def show(samples):
    """False unless every target is surely met."""
    verdicts = []

    def judge(targets):
        verdicts.extend(verdict for _, verdict in targets)
        return "; ".join(f"{target}: {verdict}" for target, verdict in targets)

    for workload in dict.fromkeys(key.split("/")[0] for key in samples if key.endswith("apart")):
        bare = statistics.median(visits(samples, workload, "bare").values())
        unit = "ns" if workload in IN_NANOSECONDS else "%"
        print(f"\n{f'{workload}, bare {1e6 * bare:.3f} us':34}{'apart':>24}{'switched':>22}")
        keys = sorted(
            key for key in samples if key.startswith(f"{workload}/") and "bare" not in key
        )
        for tool in dict.fromkeys(key.split("/")[1] for key in keys):
            apart, switched = (cost(samples, workload, tool, m) for m in ("apart", "switched"))
            verdict = judge(list(judge_tool(samples, workload, tool)))
            print(f"  {tool:32}{text(apart, unit):>24}{text(switched, unit):>22}  {verdict}")
    print()
    for key, title, unit, scale, limit in (
        ("writer", "writer thread", "% of a core", 100, 5),
        ("start/plain", "start-up without CUDA", "ms", 1e3, 1),
        ("start/cuda", "start-up with CUDA", "ms", 1e3, 20),
    ):
        if samples.get(key):
            figure = estimate([scale * value for value in samples[key]])
            verdict = judge([(f"at most {limit}", figure.verdict(limit))])
            print(f"{title:34}{text(figure, unit):>30}  {verdict}")
    if samples.get("size/nsys"):
        (ours,), (theirs,) = samples["size/cutrace"], samples["size/nsys"]
        verdicts.append(
            "met" if ours <= min(theirs or math.inf, NSYS_REPORT_BYTES) / 3 else "MISSED"
        )
        print(f"bytes for each kernel: {ours:.1f}, and {theirs:.1f} for nsys: {verdicts[-1]}")
        print(f"kernels in a launch-bound step: {samples['kernels in a step'][0]}")
    return set(verdicts) <= {"met"}


if __name__ == "__main__":
    sys.exit(0 if show(json.loads(Path(sys.argv[1]).read_text())) else 1)
