"""Training jobs in Flax. The arguments are a job's name, and "faulty" or "healthy"."""

import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from turns import take_turn

take_turn()
model = nn.Sequential(
    [part for _ in range(8) for part in (nn.Dense(1024, dtype=jnp.bfloat16), nn.gelu)]
)
optimizer = optax.sgd(0.01)


@jax.jit
def train_step(parameters, state, inputs):
    loss, gradients = jax.value_and_grad(lambda p: jnp.mean(model.apply(p, inputs) ** 2))(
        parameters
    )
    updates, state = optimizer.update(gradients, state)
    norms = [jnp.linalg.norm(leaf) for leaf in jax.tree.leaves((gradients, parameters))]
    return optax.apply_updates(parameters, updates), state, [loss, *norms]


def train(batches, is_reading):
    parameters = model.init(jax.random.key(0), batches[0])
    state, history = optimizer.init(parameters), []
    for inputs in batches:
        parameters, state, metrics = train_step(parameters, state, inputs)  # step
        if is_reading:
            history.append([float(metric) for metric in metrics])  # read-back
    jax.block_until_ready(parameters)


def read_backs(is_faulty):
    train([jnp.ones((8192, 1024))] * 300, is_faulty)


def shapes(is_faulty):
    batches = [jnp.ones((8192 - 256 * number * is_faulty, 1024)) for number in range(5)]
    train([inputs for inputs in batches for _ in range(100)], False)


globals()[sys.argv[1]](sys.argv[2] == "faulty")
