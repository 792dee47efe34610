"""Jobs that run as graphs. The arguments are a job's name and its number of steps."""

import hashlib
import os
import statistics
import sys
import time
from pathlib import Path

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true --xla_gpu_graph_min_graph_size=1"
sys.path.append(str(Path(__file__).parents[2] / "gpu_bench"))


def print_digest(array):
    print(hashlib.sha256(array.tobytes()).hexdigest())


def decoding(steps):
    """Prints the mean and the p99 of a step, in nanoseconds."""
    import models

    step, times = models.decoding(), []
    for _ in range(steps):
        start = time.perf_counter_ns()
        step()
        times.append(time.perf_counter_ns() - start)
    print(statistics.fmean(times), sorted(times)[steps * 99 // 100])


def profiled(steps):
    import models
    import torch

    step = models.decoding()
    # The profiler then starts just before a replay that would have been a sample.
    for _ in range(5):
        step()
    with torch.profiler.profile() as profile:
        for _ in range(steps):
            step()
    rows = [row for row in profile.key_averages() if row.device_type.name == "CUDA"]
    print(*sorted((r.key, r.count) for r in rows if r.key != "Activity Buffer Request"), sep="\n")


def compiled(steps):
    import models
    import torch

    with torch.device("cuda"):
        block, batch = models.Block(512).bfloat16(), torch.randn(8, 256, 512).bfloat16()
    fast = torch.compile(block, mode="reduce-overhead")
    for _ in range(steps):
        torch.compiler.cudagraph_mark_step_begin()
        fast(batch).float().square().mean().backward()
        block.zero_grad()
    torch.cuda.synchronize()


def torch_captures(steps):
    import torch

    torch.manual_seed(1)
    state, branch = torch.ones(4096, device="cuda"), torch.cuda.Stream()
    for step in range(steps):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(capturing := torch.cuda.Stream()):
            graph.capture_begin()
            branch.wait_stream(capturing)
            with torch.cuda.stream(branch):
                noise = torch.rand_like(state)
            state.mul_(0.5 + step % 3 / 8)
            capturing.wait_stream(branch)
            state.copy_(state.sin() + noise)
            graph.capture_end()
        for _ in range(step % 9):
            graph.replay()
        torch.cuda.synchronize()
    print_digest(state.cpu().numpy())


def cupy_captures(steps):
    import cupy

    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    state = cupy.arange(1 << 20, dtype=cupy.uint32)
    advance = cupy.ElementwiseKernel("uint32 add", "uint32 x", "x = x * 1664525 + add")
    advance(0, state)
    for step in range(steps):
        cupy.cuda.Device().synchronize()
        with streams[0]:
            streams[0].begin_capture()
            advance(step, state)
            advance(1, state)
            graph = streams[0].end_capture()
        for launch in range(step % 9):
            graph.launch(streams[launch % 2])
    cupy.cuda.Device().synchronize()
    print_digest(state.get())


def jax_updates(steps):
    """XLA updates a graph when its buffers move, as they do while older results are held."""
    import jax
    import jax.numpy as jnp

    @jax.jit
    def advance(state):
        for _ in range(4):
            state = jnp.tanh(state @ state.T / 64) + jnp.sort(state, axis=0) / 2
        return state

    held = [jax.random.normal(jax.random.key(0), (64, 64))]
    for step in range(steps):
        held = [*held[-(step % 5) :], advance(held[-1])]
    print_digest(jax.device_get(held[-1]))


globals()[sys.argv[1]](int(sys.argv[2]))
