"""Measures cutrace beside its peers on one GPU. It fails unless every target is surely met."""

import argparse
import collections
import json
import math
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import LIBRARY, execute, output_of
from table import show
from tools import CUTRACE, TOOLS, Kit, Remote

MAIN_TOOLS = ["bare", "control", "cutrace", "nsys", "torch.profiler", "CUPTI"]
GPU_MODES = [*MAIN_TOOLS, "cutrace, off", "cutrace, all", "cutrace, cupti"]
# Their costs are too small for a few visits to show.
OFTEN_VISITED = ("bare", "control", "cutrace", "cutrace, off", "cutrace, stopped")
# The tools; passes over them, how many of those the rest join, and turns in a visit; and seconds
# of switching on and off.
PLANS = {
    "launch-bound": (
        TOOLS,
        (40, 8, 3),
        {"control": 5, "cutrace": 16, "cutrace, off": 14, "cutrace, stopped": 10}
        | {"cutrace, no tensors": 14, "cutrace, tensors": 3, "memory history": 3},
    ),
    "decoding": (GPU_MODES, (10, 5, 3), {"control": 1, "cutrace": 3}),
    "launch": (MAIN_TOOLS, (20, 20, 5), {"control": 0.3, "cutrace": 0.5}),
    "getter": (MAIN_TOOLS, (5, 5, 5), {"control": 0.1, "cutrace": 0.1}),
    "gpu-bound": (GPU_MODES, (1, 1, 4), {"control": 2, "cutrace": 6}),
}
INTERLEAVED = ("control", "cutrace", "cutrace, off", "cutrace, stopped")
CORES = sorted(os.sched_getaffinity(0))[-4:]


class Benchmark:
    def __init__(self, folder, patience):
        self.folder, self.patience, self.kit = folder, patience, Kit(folder)
        self.samples = collections.defaultdict(list)  # By "workload/tool/method".
        self.problems, self.kernels = [], {}

    def prepare(self, remotes, workload):
        counters = [remote for remote in remotes if remote.tool == "CUPTI"]
        before = [counter.ask("kernels") for counter in counters]
        for remote in remotes:
            remote.start_preparing(workload)
        for remote in remotes:
            remote.receive()
        for counter, start in zip(counters, before, strict=True):
            prepared = counter.ask("kernels")
            counter.ask("run", workload, 1)
            self.kernels[workload, "prepare"] = prepared - start
            self.kernels[workload, "turn"] = counter.ask("kernels") - prepared

    def measure(self, remotes, workload, round_number):
        _, (passes, full_passes, turns), switched = PLANS[workload]
        for number in range(passes):
            for remote in random.sample(remotes, len(remotes)):
                if remote.tool in OFTEN_VISITED or number % (passes // full_passes) == 0:
                    seconds = statistics.fmean(remote.ask("run", workload, 1 + turns)[1:])
                    self.samples[f"{workload}/{remote.tool}/apart"].append(
                        (round_number, number, seconds)
                    )
        for remote in remotes:
            if remote.tool in switched:
                # A tensor must be made and freed in one state.
                in_parts = workload == "launch-bound" and remote.tool in INTERLEAVED
                method = "interleave" if in_parts else "alternate"
                pairs = remote.ask(method, workload, self.patience * switched[remote.tool])
                self.samples[f"{workload}/{remote.tool}/switched"] += pairs

    def play_round(self, number, workloads):
        tools = [tool for tool in TOOLS if any(tool in PLANS[name][0] for name in workloads)]
        remotes = {t: Remote(self.kit, t, self.folder / f"{number}/{t}") for t in tools}
        self.kernels[None] = remotes["CUPTI"].ask("kernels")
        for workload in workloads:
            chosen = [remotes[tool] for tool in random.sample(tools, len(tools))]
            chosen = [remote for remote in chosen if remote.tool in PLANS[workload][0]]
            # Its models do not fit on the device together.
            for group in [[r] for r in chosen] if workload == "gpu-bound" else [chosen]:
                self.prepare(group, workload)
                for remote in group:
                    remote.ask("pin", CORES)
                self.measure(group, workload, number)
                for remote in group:
                    remote.ask("release", workload)
            print(f"round {number}: {workload} done at {time.strftime('%X')}", flush=True)
        for remote in remotes.values():
            remote.leave()
        checks = [remotes[tool].check_trace(self.kernels) for tool in CUTRACE if tool in remotes]
        self.problems += filter(None, checks)
        for remote in remotes.values():
            remote.end(0)

    def weigh_traces(self):
        """Processes that do nothing but the launch-bound step, without a pause."""
        remotes = [Remote(self.kit, t, self.folder / t) for t in ("cutrace", "nsys", "CUPTI")]
        self.kernels[None] = remotes[2].ask("kernels")
        self.prepare(remotes, "launch-bound")
        traced = remotes[0]
        for _ in range(5):
            before = traced.ask("thread_seconds", "cutrace")
            seconds = sum(traced.ask("run", "launch-bound", 80))
            self.samples["writer"].append(
                (traced.ask("thread_seconds", "cutrace") - before) / seconds
            )
        remotes[1].ask("run", "launch-bound", 400)
        for remote in remotes:
            remote.leave()
        kernels = self.kernels[None] + 408 * self.kernels["launch-bound", "turn"]
        self.problems += filter(None, [traced.check_trace(self.kernels)])
        remotes[1].end(15)
        remotes[2].end(0)
        for remote in remotes[:2]:
            self.samples[f"size/{remote.tool}"].append(remote.trace_bytes() / kernels)
        self.samples["kernels in a step"].append(self.kernels["launch-bound", "turn"])

    def time_starts(self):
        def seconds(command, preload):
            start = time.monotonic()
            printed = output_of(command, env={"LD_PRELOAD": preload}, cwd=self.folder)
            return float(printed or time.monotonic()) - start

        for name, command, pairs in (("plain", "/bin/true", 200), ("cuda", self.kit.starter, 6)):
            # The first run reads its files from the disk.
            seconds(command, LIBRARY)
            for _ in range(math.ceil(pairs * self.patience)):
                self.samples[f"start/{name}"].append(
                    seconds(command, LIBRARY) - seconds(command, None)
                )


def describe_machine():
    card = execute(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"])
    # A virtual machine may hide the processor's name, but not its numbers.
    wanted = ("CPU(s):", "Model name:", "CPU family:", "Model:")
    lines = [" ".join(line.split()) for line in execute(["lscpu"]).stdout.splitlines()]
    return card.stdout + ", ".join(line for line in lines if line.startswith(wanted)) + "\n"


def main():
    everything = [*PLANS, "size", "start-up"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--rounds", type=int, default=3, help="sets of fresh processes")
    parser.add_argument("--patience", type=float, default=1, help="scales the time of switching")
    parser.add_argument("--samples", type=Path, help="keep every reading in this JSON file")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        bench = Benchmark(Path(folder), options.patience)
        workloads = [name for name in PLANS if name in options.only]
        try:
            if "start-up" in options.only:
                bench.time_starts()
            for number in range(options.rounds if workloads else 0):
                bench.play_round(number + 1, workloads)
            if "size" in options.only:
                bench.weigh_traces()
        finally:
            if options.samples:
                options.samples.write_text(json.dumps(bench.samples))
    are_met = show(bench.samples)
    print("\n".join(bench.problems) or "Each trace dropped nothing, and holds every launch.")
    return 0 if are_met and not bench.problems else 1


if __name__ == "__main__":
    sys.exit(main())
