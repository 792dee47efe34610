"""The launch-bound step under this build and under another checkout's, which must be built."""

import argparse
import importlib
import math
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench import CORES
from harness import BUILD, ROOT
from table import cost, estimate, text

WORKLOAD = "launch-bound"


def start(root, build, folder, count):
    """Each build runs under its own checkout's benchmark, which reaches into it."""
    os.environ["TEST_BUILD"] = str(build)
    sys.path[:0] = [str(root / part) for part in ("tests", "tests/gpu", "tests/gpu_bench")]
    for name in ("harness", "toolkit", "tools"):
        del sys.modules[name]
    tools = importlib.import_module("tools")
    folder.mkdir()
    kit = tools.Kit(folder)
    return [tools.Remote(kit, "cutrace", folder / str(number)) for number in range(count)]


def measure_apart(builds, seconds):
    """Each process idles while the others take their turns, as a server does."""
    ratios, end = [], time.monotonic() + seconds
    everyone = [remote for remotes in builds.values() for remote in remotes]
    while time.monotonic() < end:
        order = random.sample(everyone, len(everyone))
        took = {remote: statistics.fmean(remote.ask("run", WORKLOAD, 4)[1:]) for remote in order}
        this, other = (sum(took[remote] for remote in builds[name]) for name in ("this", "other"))
        ratios.append(100 * math.log(this / other))
    print("Apart, this build against the other:", text(estimate(ratios), "%"), flush=True)


def measure_switched(builds, seconds):
    samples = {}
    for remotes in zip(*builds.values(), strict=True):
        for name, remote in zip(builds, remotes, strict=True):
            pairs = remote.ask("interleave", WORKLOAD, seconds / len(builds[name]) / len(builds))
            samples.setdefault(f"{WORKLOAD}/{name}/switched", []).extend(pairs)
    for name in builds:
        print(f"Switched, {name} build:", text(cost(samples, WORKLOAD, name, "switched"), "%"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--processes", type=int, default=4, help="of each build")
    parser.add_argument("--apart", type=float, default=300, metavar="SECONDS")
    parser.add_argument("--switched", type=float, default=72, metavar="SECONDS")
    options = parser.parse_args()
    other = options.checkout.resolve()
    with tempfile.TemporaryDirectory() as folder:
        builds = {
            name: start(root, build, Path(folder, name), options.processes)
            for name, root, build in (("this", ROOT, BUILD), ("other", other, other / "build"))
        }
        everyone = [remote for remotes in builds.values() for remote in remotes]
        for remote in everyone:
            remote.start_preparing(WORKLOAD)
        for remote in everyone:
            remote.receive()
        for remote in everyone:
            remote.ask("pin", CORES)
            remote.ask("run", WORKLOAD, 20)
        measure_apart(builds, options.apart)
        measure_switched(builds, options.switched)
        for remote in everyone:
            remote.leave()
            remote.end(10)


if __name__ == "__main__":
    main()
