"""What cutrace must reach, and what it aims for."""

import contextlib
import functools

from costs import cost
from intervals import Estimate, estimate
from plans import JAX, PEERS_WITH_LINES, RELEASE, RELEASE_OFF

LAUNCH_BOUND, STOPPED = "launch-bound", "cutrace, stopped"
BUDGET_PERCENT = 0.25


def targets(samples):
    """Yields a title, a function that gives the figure, and its must and aim. Each may be None."""
    of = functools.partial(cost, samples)

    def over(workload, other):
        return lambda: of(workload) - of(workload, other)

    def share_of(workload, peers):
        return lambda: (
            of(workload) / min((of(workload, p, "apart") for p in peers), key=lambda c: c.value)
        )

    def of_pauses(figure):
        return lambda: of("server", figure=figure) - of("no-pauses", figure=figure)

    def mean(key, scale):
        return lambda: estimate([scale * value for value in samples[key]])

    def stopped_beyond_two_thirds():
        # Switching lets the stretches without cutrace earn budget too, which would flatter this.
        recording = of(LAUNCH_BOUND) - Estimate(BUDGET_PERCENT, 0)
        return of(LAUNCH_BOUND, STOPPED) - Estimate(recording.value / 1.5, recording.margin / 1.5)

    yield f"{LAUNCH_BOUND}: points over the {RELEASE}", over(LAUNCH_BOUND, RELEASE), 0.5, None
    for workload in ("transformers", "generate", *JAX):
        yield f"{workload}: points over the {RELEASE_OFF}", over(workload, RELEASE_OFF), 0.7, None
    for workload in (LAUNCH_BOUND, "transformers", "generate", *JAX):
        yield f"{workload}: %", functools.partial(of, workload), None, 1.5
    yield "server: points of p50 over no pauses", of_pauses("p50"), 0.5, 0
    yield "server: points of p99 over no pauses", of_pauses("p99"), 2, 0
    for workload in (LAUNCH_BOUND, "transformers", "generate", "request"):
        title = f"{workload}: share of the cheapest peer with lines"
        yield title, share_of(workload, PEERS_WITH_LINES), 1 / 12, 1 / 30
    for workload, most in ((LAUNCH_BOUND, 1 / 10), ("launch", 1 / 3), ("getter", 1 / 3)):
        yield f"{workload}: share of nsys", share_of(workload, ["nsys"]), most, None
    yield "not recording: points over 2/3 of recording", stopped_beyond_two_thirds, 0, None
    yield "not recording: %", lambda: of(LAUNCH_BOUND, STOPPED), None, 0.5
    for workload in ("decoding", "gpu-bound"):
        yield f"{workload}: %", functools.partial(of, workload), 0.5, 0.25
    yield "decoding: % of p99", lambda: of("decoding", figure="p99"), None, 2
    yield (
        "every tensor: share of the memory history",
        lambda: of(LAUNCH_BOUND, "cutrace, tensors") / of(LAUNCH_BOUND, "memory history"),
        None,
        0.5,
    )
    yield "bytes for a kernel", lambda: Estimate(max(samples["size"]), 0), 16, 12
    yield "own threads: % of a core", mean("threads", 100), 8, 4
    yield "own threads, in the first 80 steps", mean("threads at the start", 100), None, None
    yield "start-up without CUDA: ms", mean("start/plain", 1e3), 1, None
    yield "start-up with CUDA: ms", mean("start/cuda", 1e3), 20, None


def judge(samples):
    """Prints those that were measured. False if a figure is over its must."""
    are_met = True
    for title, measure, must, aim in targets(samples):
        with contextlib.suppress(KeyError):
            figure = measure()
            verdicts = [
                f"{kind} {limit:.3g}: {figure.verdict(limit)}"
                for kind, limit in (("must", must), ("aim", aim))
                if limit is not None
            ]
            print(f"{title:54}{figure.value:+8.3f} ± {figure.margin:<7.3f}", "; ".join(verdicts))
            are_met &= must is None or figure.value <= must
    return are_met
