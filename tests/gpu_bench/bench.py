"""Measures cutrace beside its peers on one GPU. It fails if a figure is over its must."""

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
from plans import JAX, SERVED, STEADY
from table import show
from tools import Kit, Remote, ask_all

CORES = sorted(os.sched_getaffinity(0))[-4:]
STEPS_WEIGHED = 400


class Crew:
    """Fresh processes, one for each tool, that run some workloads."""

    def __init__(self, kit, folder, workloads, tools):
        self.workloads, self.kernels = workloads, {}
        self.remotes = {tool: Remote(kit, tool, folder / tool) for tool in dict.fromkeys(tools)}
        self.counter = self.remotes["CUPTI"]

    def begin(self):
        for remote in self.remotes.values():
            remote.send("start", self.workloads)

    def wait_until_ready(self):
        for remote in self.remotes.values():
            remote.receive()
        self.kernels["start"] = self.counter.ask("kernels")

    def prepare(self, remotes, workload):
        before = self.counter.ask("kernels")
        ask_all(remotes, "prepare", workload)
        ask_all(remotes, "pin", CORES)
        for remote in remotes:
            remote.prepared.append(workload)
        if self.counter in remotes:
            made = self.counter.ask("kernels")
            self.counter.ask("run", workload, 1)
            self.kernels[workload, "making"] = made - before
            self.kernels[workload, "step"] = self.counter.ask("kernels") - made

    def finish(self):
        """Returns what is wrong with its traces."""
        for remote in self.remotes.values():
            remote.leave()
        traced = [remote for tool, remote in self.remotes.items() if tool.startswith("cutrace")]
        problems = [remote.check_trace(self.kernels) for remote in traced]
        for remote in self.remotes.values():
            remote.end(0 if remote.tool == "nsys" else 2)
        return filter(None, problems)


class Benchmark:
    def __init__(self, folder, release, patience):
        self.folder, self.patience, self.kit = folder, patience, Kit(folder, release)
        self.samples = collections.defaultdict(list)  # By "workload/tool/method".
        self.problems = []

    def measure_apart(self, remotes, workload, round_number):
        plan = STEADY[workload]
        for number in range(plan.passes):
            is_full = number % (plan.passes // plan.rare_passes) == 0
            for remote in random.sample(remotes, len(remotes)):
                if is_full or remote.tool not in (*plan.rare, "CUPTI"):
                    seconds = statistics.fmean(remote.ask("run", workload, 1 + plan.steps)[1:])
                    self.samples[f"{workload}/{remote.tool}/apart"].append(
                        (round_number, number, seconds)
                    )

    def measure_switched(self, remotes, workload):
        """The tools take several turns, since the host's speed changes what each one costs."""
        plan, turns = STEADY[workload], 2 if STEADY[workload].fits_together else 1
        for remote in turns * [remote for remote in remotes if remote.tool in plan.switched]:
            seconds = self.patience * plan.switched[remote.tool] / turns
            # Tools that follow every tensor must see it made and freed.
            if plan.is_interleaved and remote.tool not in plan.rare:
                pairs = remote.ask("interleave", workload, seconds)
            else:
                pairs = remote.ask("alternate", workload, seconds, plan.steps)
            self.samples[f"{workload}/{remote.tool}/switched"] += pairs

    def measure_steady(self, crew, workload, round_number):
        plan = STEADY[workload]
        chosen = [crew.remotes[tool] for tool in random.sample(plan.tools, len(plan.tools))]
        for group in [chosen] if plan.fits_together else [[remote] for remote in chosen]:
            crew.prepare(group, workload)
            self.measure_apart(group, workload, round_number)
            self.measure_switched(group, workload)
            ask_all(group, "release", workload)

    def measure_served(self, crew, workload):
        """Each process answers every request twice, with its tool and without."""
        plan = SERVED[workload]
        crew.prepare(list(crew.remotes.values()), workload)
        servers = [remote for remote in crew.remotes.values() if remote is not crew.counter]
        ask_all(servers, "begin_switching", workload)
        usual = statistics.median(crew.remotes["bare"].ask("run", workload, 20))
        for count in plan.visits:
            for is_on in random.sample((True, False), 2):
                due = time.monotonic() + usual * count / plan.busy_share / 2
                for remote in servers:
                    # Work with no pauses must not start with the wake from another's turn.
                    times = remote.ask("run", workload, count + (count > 1), is_on)[-count:]
                    self.samples[f"{workload}/{remote.tool}/{'on' if is_on else 'off'}"] += times
                time.sleep(max(0, due - time.monotonic()))
        ask_all(servers, "end_switching")

    def weigh(self, crew):
        """A process that does nothing but the launch-bound step, without a pause."""
        crew.prepare(list(crew.remotes.values()), "launch-bound")
        traced = crew.remotes["cutrace"]
        # In the first of these, the writer looks up the names of all the job's functions.
        for key in ("threads at the start", *4 * ["threads"]):
            before = traced.ask("own_threads_seconds")
            seconds = sum(traced.ask("run", "launch-bound", STEPS_WEIGHED // 5))
            self.samples[key].append((traced.ask("own_threads_seconds") - before) / seconds)
        self.problems += crew.finish()
        (trace,) = traced.folder.glob("*.pftrace")
        self.samples["size"].append(trace.stat().st_size / traced.launches)

    def hire(self, number, parts):
        """They all start at once, before anything is timed."""
        plans = STEADY | SERVED
        together = [name for name in STEADY if name in parts and name not in JAX]
        shares = [[name] for name in (*SERVED, *JAX, "size") if name in parts]
        crews = []
        for workloads in filter(None, [*shares, together]):
            lists = [plans[n].tools if n in plans else ["cutrace", "CUPTI"] for n in workloads]
            folder = self.folder / f"{number}-{workloads[0]}"
            crews.append(Crew(self.kit, folder, workloads, [t for tools in lists for t in tools]))
        for crew in crews:
            crew.begin()
        for crew in crews:
            crew.wait_until_ready()
        return crews

    def play_round(self, number, parts):
        for crew in self.hire(number, parts):
            for workload in crew.workloads:
                print(f"{time.strftime('%X')}: round {number}, {workload}", flush=True)
                if workload in STEADY:
                    self.measure_steady(crew, workload, number)
                elif workload in SERVED:
                    self.measure_served(crew, workload)
            if crew.workloads == ["size"]:
                self.weigh(crew)
            else:
                self.problems += crew.finish()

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
    everything = [*STEADY, *SERVED, "size", "start-up"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the first release's libcutrace.so")
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--rounds", type=int, default=1, help="sets of fresh processes")
    parser.add_argument("--patience", type=float, default=1, help="scales the time of switching")
    parser.add_argument("--samples", type=Path, help="keep every reading in this JSON file")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        bench = Benchmark(Path(folder), options.release.resolve(), options.patience)
        try:
            if "start-up" in options.only:
                bench.time_starts()
            for number in range(options.rounds):
                bench.play_round(number + 1, options.only)
        finally:
            if options.samples:
                options.samples.write_text(json.dumps(bench.samples))
    are_met = show(bench.samples)
    print("\n".join(bench.problems) or "Each trace dropped nothing, and holds every launch.")
    return 0 if are_met and not bench.problems else 1


if __name__ == "__main__":
    sys.exit(main())
