"""One process under one tool, which runs workloads when told to. Usage: runner.py SOCKET TOOL"""

import collections
import contextlib
import ctypes
import gc
import importlib
import os
import random
import sys
import time
from multiprocessing.connection import Client
from pathlib import Path

from plans import JAX, SERVED

CALLS_IN_A_STEP = {"launch": 500, "getter": 20000}
FREE_OPERATIONS = 10_000
WARM_UP_STEPS = 8  # cutrace looks at the first few steps of a loop in full.
LAUNCHES_IN_A_STRETCH = 8


class Runner:
    def __init__(self, tool):
        self.tool, self.steps, self.profiler, self.calls_while_out = tool, {}, None, 0
        self.traced_steps, self.is_on = collections.Counter(), True
        self.helper = ctypes.CDLL(os.environ["BENCH_HELPER"])
        self.helper.calls_launch.restype = self.helper.calls_get.restype = ctypes.c_double

    def start(self, workloads):
        if workloads[0] in JAX:
            self.makers = importlib.import_module("jax_model").MAKERS
            return
        import torch

        self.makers, self.memory = importlib.import_module("models").MAKERS, torch.cuda.memory
        if workloads != ["decoding"]:
            importlib.import_module("transformers.models.llama.modeling_llama")
        torch.cuda.init()
        torch.cuda.synchronize()
        self.helper.calls_prepare()
        self.helper.calls_launch(0 if workloads[0] in SERVED else FREE_OPERATIONS)
        if self.tool == "Proton":
            from triton import profiler

            self.profiler = profiler
            profiler.start("profile", context="python")
        elif self.tool.startswith("torch.profiler"):
            only_device = {"activities": [torch.profiler.ProfilerActivity.CUDA]}
            options = {"with_stack": True} if self.tool.endswith("stacks") else only_device
            self.profiler = torch.profiler.profile(**options)
            self.profiler.start()
        if self.tool == "torch.profiler, stopped":
            self.helper.calls_launch(1)
            self.profiler.stop()

    def switch(self, is_on):
        """The calls still pass through cutrace, unless switching has begun."""
        self.is_on = is_on
        self.helper.switch_route(is_on)
        if self.tool == "memory history":
            self.memory._record_memory_history("all" if is_on else None, max_entries=100_000)

    def step(self, workload):
        self.traced_steps[workload] += self.is_on
        return self.steps[workload]()

    def count_calls(self):
        return self.helper.inside_count_calls(int(os.environ.get("BENCH_OFFSET", "0")))

    def begin_switching(self, workload):
        """It also checks that no call reaches cutrace while it is out."""
        self.switch(True)
        self.helper.switch_watch()
        self.step(workload)
        assert self.helper.switch_choose() > 0
        self.switch(False)
        before = self.count_calls()
        self.step(workload)
        self.calls_while_out = max(self.calls_while_out, self.count_calls() - before)

    def end_switching(self):
        self.switch(True)
        self.helper.switch_forget()

    def make_step(self, workload):
        if workload in CALLS_IN_A_STEP:
            loop = self.helper.calls_launch if workload == "launch" else self.helper.calls_get
            return lambda: loop(CALLS_IN_A_STEP[workload]) / CALLS_IN_A_STEP[workload]
        step = self.makers[workload]()

        def timed_step():
            start = time.perf_counter()
            step()
            return time.perf_counter() - start

        return timed_step

    def prepare(self, workload):
        self.steps[workload] = self.make_step(workload)
        # A step of JAX is a few operations, and nothing else can use its free ones up.
        self.run(workload, 500 if workload in JAX else WARM_UP_STEPS)
        del self.traced_steps[workload]
        gc.collect()
        gc.freeze()

    def release(self, workload):
        del self.steps[workload]
        gc.unfreeze()
        gc.collect()
        if workload not in JAX:
            self.memory.empty_cache()

    def run(self, workload, count, is_on=True):
        self.switch(is_on)
        return [self.step(workload) for _ in range(count)]

    def alternate(self, workload, seconds, count):
        """Pairs of turns with the tool and without, which take turns to go first."""
        pairs = []
        self.begin_switching(workload)
        end = time.monotonic() + seconds
        while time.monotonic() < end or len(pairs) % 2:
            order = (True, False) if len(pairs) % 2 else (False, True)
            times = {is_on: sum(self.run(workload, count, is_on)) / count for is_on in order}
            pairs.append((times[True], times[False]))
        self.end_switching()
        return pairs

    def interleave(self, workload, seconds):
        """The same for two steps whose stretches take turns, so each runs once in each state."""
        pairs, sums = [], (ctypes.c_double * 2).in_dll(self.helper, "stretches_seconds")
        self.begin_switching(workload)
        self.helper.stretches_prepare()
        end = time.monotonic() + seconds
        while time.monotonic() < end or len(pairs) % 2:
            sums[0] = sums[1] = 0
            first_length = random.randint(1, LAUNCHES_IN_A_STRETCH)
            for is_on in random.sample((True, False), 2):
                self.helper.stretches_start_step(is_on, first_length, LAUNCHES_IN_A_STRETCH)
                self.steps[workload]()
                self.helper.stretches_end_step()
            pairs.append((sums[True], sums[False]))
        self.traced_steps[workload] += len(pairs)
        self.end_switching()
        return pairs

    def pin(self, cores):
        """cutrace's own threads share these cores, so it gains nothing from idle ones."""
        for task in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(task), cores)

    def own_threads_seconds(self):
        tasks = Path("/proc/self/task").iterdir()
        own = [task for task in tasks if (task / "comm").read_text().startswith("cutrace")]
        return sum(int((task / "schedstat").read_text().split()[0]) for task in own) / 1e9

    def account(self):
        return self.traced_steps, self.calls_while_out

    def kernels(self):
        count = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).count_kernels
        count.restype = ctypes.c_ulong
        return count()


def serve(address, runner):
    with Client(address) as link:
        for method, *arguments in iter(link.recv, None):
            link.send(getattr(runner, method)(*arguments))
    # Such a profiler would take minutes to write what it has.
    if runner.profiler:
        os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1], Runner(sys.argv[2]))
