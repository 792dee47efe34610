"""A JAX loop after a start-up that compiles many small programs. It prints a step's median."""

import statistics
import sys
import time

import jax
import jax.numpy as jnp

widths = [256 + 16 * layer for layer in range(24)]
keys = jax.random.split(jax.random.key(0), len(widths))
weights = [
    jax.random.normal(key, (a, b)) / a**0.5
    for key, a, b in zip(keys, widths, widths[1:], strict=False)
]
inputs = jax.random.normal(keys[-1], (8192, widths[0]))


def loss_of(weights):
    hidden = inputs
    for weight in weights:
        hidden = jnp.tanh(hidden @ weight)
    return jnp.mean(hidden**2)


@jax.jit
def step(weights):
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, jax.grad(loss_of)(weights))


times = []
for _ in range(int(sys.argv[1])):
    began = time.perf_counter()
    weights = jax.block_until_ready(step(weights))
    times.append(time.perf_counter() - began)
print(statistics.median(times))
