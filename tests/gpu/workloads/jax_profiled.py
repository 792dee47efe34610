"""Trains an attention model, and prints its losses and the names and counts in JAX's profile."""

import collections
import gzip
import json
import os
import re
import tempfile
from pathlib import Path

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true"

import jax
import jax.numpy as jnp

WIDTH, WORDS = 256, 1000
keys = iter(jax.random.split(jax.random.key(0), 32))
tokens = jax.random.randint(next(keys), (8, 129), 0, WORDS)


def matrix(rows):
    return jax.random.normal(next(keys), (rows, WIDTH)) / 16


def loss_of(weights):
    embedding, layers = weights
    state = embedding[tokens[:, :-1]]
    for *projections, up, down in layers:
        heads = [(state @ projection).reshape(8, 128, 4, -1) for projection in projections]
        state += jax.nn.dot_product_attention(*heads, is_causal=True).reshape(state.shape)
        state = jax.nn.standardize(state + jax.nn.gelu(state @ up) @ down)
    chances = jax.nn.log_softmax(state @ embedding.T)
    return -jnp.mean(chances * jax.nn.one_hot(tokens[:, 1:], WORDS)) * WORDS


@jax.jit
def step(weights):
    loss, gradients = jax.value_and_grad(loss_of)(weights)
    return jax.tree.map(lambda weight, slope: weight - 0.1 * slope, weights, gradients), loss


def train(weights, steps):
    for _ in range(steps):
        weights, loss = jax.block_until_ready(step(weights))
        print(float(loss).hex())
    return weights


weights = train((matrix(WORDS), [[matrix(WIDTH) for _ in range(5)] for _ in range(2)]), 5)
with tempfile.TemporaryDirectory() as folder:
    with jax.profiler.trace(folder):
        train(weights, 10)
    (path,) = Path(folder).rglob("*.trace.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
# The driver numbers graphs in turn, and cutrace's clones take some numbers.
table = collections.Counter(
    (re.sub(r"CudaGraph:\d+", "CudaGraph", event["name"]), event.get("args", {}).get("hlo_op", "-"))
    for event in events
    # That is its name for CUPTI's own work, which varies from run to run.
    if event.get("ph") == "X" and event["name"] != "<UNKNOWN>"
)
for row, count in sorted(table.items()):
    print(*row, count)
kernels = [event["args"] for event in events if "kernel_details" in event.get("args", {})]
print(len(kernels), sum("hlo_op" in kernel for kernel in kernels))
