"""One process under one tool, which runs workloads when told to. Usage: runner.py SOCKET TOOL"""

import ctypes
import gc
import os
import sys
import time
from multiprocessing.connection import Client
from pathlib import Path

import models
import torch

# A turn is short enough that its neighbour meets the same machine.
STEPS_IN_A_TURN = {"launch-bound": 1, "gpu-bound": 1, "decoding": 10}
CALLS_IN_A_TURN = {"launch": 500, "getter": 20000}
FIRST_TIMED_OPERATIONS = 10_000


class Runner:
    def __init__(self, tool):
        self.tool, self.turns, self.profiler, self.traced_warm_ups = tool, {}, None, 0
        self.helper = ctypes.CDLL(os.environ["BENCH_HELPER"])
        self.helper.calls_launch.restype = self.helper.calls_get.restype = ctypes.c_double
        torch.cuda.init()
        torch.cuda.synchronize()
        self.helper.calls_prepare()
        if "BENCH_BUDGET" in os.environ:
            assert self.helper.switch_prepare(int(os.environ["BENCH_BUDGET"])) > 400
        self.switch(True)
        self.helper.calls_launch(FIRST_TIMED_OPERATIONS + 1)
        if tool.startswith("torch.profiler"):
            self.profiler = torch.profiler.profile(
                activities=[torch.profiler.ProfilerActivity.CUDA]
            )
            self.profiler.start()
        if tool == "torch.profiler, stopped":
            self.helper.calls_launch(1)
            self.profiler.stop()
        self.switch(False)

    def switch(self, is_on):
        self.helper.switch_tracing(is_on)
        if self.tool == "memory history":
            torch.cuda.memory._record_memory_history("all" if is_on else None, max_entries=100_000)

    def make_turn(self, workload):
        if workload in CALLS_IN_A_TURN:
            loop = self.helper.calls_launch if workload == "launch" else self.helper.calls_get
            return lambda: loop(CALLS_IN_A_TURN[workload]) / CALLS_IN_A_TURN[workload]
        step, steps = models.MAKERS[workload](), STEPS_IN_A_TURN[workload]

        def turn():
            start = time.perf_counter()
            for _ in range(steps):
                step()
            return (time.perf_counter() - start) / steps

        return turn

    def prepare(self, workload):
        self.switch(True)
        self.turns[workload] = self.make_turn(workload)
        self.run(workload, 2)
        self.helper.switch_forget_savings()
        gc.collect()
        gc.freeze()

    def release(self, workload):
        self.switch(True)
        del self.turns[workload]
        gc.unfreeze()
        gc.collect()
        torch.cuda.empty_cache()
        self.switch(False)

    def run(self, workload, turns):
        self.switch(True)
        times = [self.turns[workload]() for _ in range(turns)]
        self.switch(False)
        return times

    def alternate(self, workload, seconds):
        """Pairs of turns with the tool and without, which take turns to go first."""
        pairs, end = [], time.monotonic() + seconds
        while time.monotonic() < end or len(pairs) % 2:
            times = {}
            for is_on in (True, False) if len(pairs) % 2 else (False, True):
                self.switch(is_on)
                times[is_on] = self.turns[workload]()
            pairs.append((times[True], times[False]))
        self.switch(False)
        return pairs

    def interleave(self, workload, seconds):
        """The same for two steps whose parts take turns, so each part runs once in each state."""
        pairs, end = [], time.monotonic() + seconds

        def begin_part():
            self.switch(is_on)
            self.helper.calls_warm_up()
            self.traced_warm_ups += is_on
            return time.perf_counter()

        def change_over(_gradient=None):
            nonlocal is_on, start
            times[is_on] += time.perf_counter() - start
            is_on = not is_on
            start = begin_part()

        models.at_each_boundary.append(change_over)
        while time.monotonic() < end or len(pairs) % 2:
            times = {True: 0, False: 0}
            for first in (True, False) if len(pairs) % 2 else (False, True):
                is_on = first
                start = begin_part()
                self.turns[workload]()
                change_over()
            pairs.append((times[True], times[False]))
        models.at_each_boundary.clear()
        self.switch(False)
        return pairs

    def pin(self, cores):
        """cutrace's own threads share these cores, so it gains nothing from idle ones."""
        for task in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(task), cores)

    def thread_seconds(self, name):
        stats = [(task / "stat").read_text() for task in Path("/proc/self/task").iterdir()]
        fields = [stat.rpartition(")")[2].split() for stat in stats if f"({name})" in stat]
        return sum(int(f[11]) + int(f[12]) for f in fields) / os.sysconf("SC_CLK_TCK")

    def warm_ups(self):
        return self.traced_warm_ups

    def kernels(self):
        count = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).count_kernels
        count.restype = ctypes.c_ulong
        return count()


def serve(address, tool):
    with Client(address) as link:
        runner = Runner(tool)
        for method, *arguments in iter(link.recv, None):
            link.send(getattr(runner, method)(*arguments))
    if "BENCH_BUDGET" in os.environ:
        runner.switch(True)
    if runner.profiler:
        os._exit(0)


if __name__ == "__main__":
    serve(*sys.argv[1:])
