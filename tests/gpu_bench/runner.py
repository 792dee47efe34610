"""One process under one tool, which runs workloads when told to. Usage: runner.py SOCKET TOOL"""

import contextlib
import ctypes
import gc
import os
import random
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
LAUNCHES_IN_A_STRETCH = 8
WARM_UP_TURNS = 8  # cutrace looks at the first few steps of a loop in full.


class Runner:
    def __init__(self, tool):
        self.tool, self.turns, self.profiler, self.calls_while_out = tool, {}, None, 0
        self.helper = ctypes.CDLL(os.environ["BENCH_HELPER"])
        self.helper.calls_launch.restype = self.helper.calls_get.restype = ctypes.c_double
        torch.cuda.init()
        torch.cuda.synchronize()
        self.helper.calls_prepare()
        if "BENCH_OFFSETS" in os.environ:
            self.helper.inside_prepare(*map(int, os.environ["BENCH_OFFSETS"].split()))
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
        """The calls still pass through cutrace, except under `switchable`."""
        self.helper.switch_route(is_on)
        if self.tool == "memory history":
            torch.cuda.memory._record_memory_history("all" if is_on else None, max_entries=100_000)

    @contextlib.contextmanager
    def switchable(self, workload):
        """Runs one traced turn, and checks that no call reaches cutrace while it is out."""
        self.switch(True)
        self.helper.switch_watch()
        self.turns[workload]()
        assert self.helper.switch_choose() > 0
        self.switch(False)
        before = self.helper.inside_count_calls()
        self.turns[workload]()
        self.calls_while_out = max(self.calls_while_out, self.helper.inside_count_calls() - before)
        yield
        self.switch(False)
        self.helper.switch_forget()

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
        self.run(workload, WARM_UP_TURNS)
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
        pairs = []
        with self.switchable(workload):
            end = time.monotonic() + seconds
            while time.monotonic() < end or len(pairs) % 2:
                times = {}
                for is_on in (True, False) if len(pairs) % 2 else (False, True):
                    self.switch(is_on)
                    times[is_on] = self.turns[workload]()
                pairs.append((times[True], times[False]))
        return pairs

    def interleave(self, workload, seconds):
        """The same for two steps whose stretches take turns, so each runs once in each state."""
        pairs, sums = [], (ctypes.c_double * 2).in_dll(self.helper, "stretches_seconds")
        with self.switchable(workload):
            self.helper.stretches_prepare()
            end = time.monotonic() + seconds
            while time.monotonic() < end or len(pairs) % 2:
                sums[0] = sums[1] = 0
                first_length = random.randint(1, LAUNCHES_IN_A_STRETCH)
                for is_on in random.sample((True, False), 2):
                    self.helper.stretches_start_step(is_on, first_length, LAUNCHES_IN_A_STRETCH)
                    self.turns[workload]()
                    self.helper.stretches_end_step()
                pairs.append((sums[True], sums[False]))
        return pairs

    def pin(self, cores):
        """cutrace's own threads share these cores, so it gains nothing from idle ones."""
        for task in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(task), cores)

    def thread_seconds(self, name):
        stats = [(task / "stat").read_text() for task in Path("/proc/self/task").iterdir()]
        fields = [stat.rpartition(")")[2].split() for stat in stats if f"({name})" in stat]
        return sum(int(f[11]) + int(f[12]) for f in fields) / os.sysconf("SC_CLK_TCK")

    def missed_calls(self):
        return self.calls_while_out

    def kernels(self):
        count = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).count_kernels
        count.restype = ctypes.c_ulong
        return count()


def serve(address, tool):
    with Client(address) as link:
        runner = Runner(tool)
        for method, *arguments in iter(link.recv, None):
            link.send(getattr(runner, method)(*arguments))
    if runner.profiler:
        os._exit(0)


if __name__ == "__main__":
    serve(*sys.argv[1:])
