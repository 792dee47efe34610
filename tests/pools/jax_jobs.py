"""Jobs on the stand-in for JAX's plugin. Each ends by printing the pool's own figures."""

import contextlib
import sys
import time

from jax import compile_for, copy, memory_figures, upload

KIB, MIB = 1 << 10, 1 << 20
kept = []


def train(steps, each_step=lambda state: None):
    step = compile_for(40 * MIB, 8 * MIB, *[64 * KIB] * 24)
    state = [upload(8 * MIB)]
    for _ in range(steps):
        state = step(state[0])
        each_step(state)
    kept.append(state)


def healthy():
    train(2000)


def keeps_donated_arrays():
    train(2000, lambda state: kept.append(state[0]))


def leaks():
    evaluate = compile_for(0, 16 * KIB)
    train(2000, lambda _: kept.append(evaluate()))  # leak


def dies_of_growth():
    train(2000, lambda state: (kept.append(copy(state[0])), time.sleep(0.001)))  # fatal leak


with contextlib.suppress(MemoryError):
    globals()[sys.argv[1]]()
print(*memory_figures())
