import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true"

import jax
import jax.numpy as jnp

assert jax.default_backend() == "gpu"
inputs = jax.random.normal(jax.random.key(0), (128, 64))


@jax.jit
def step(weights):
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((jnp.tanh(inputs @ w) - 0.5) ** 2))(
        weights
    )
    return weights - 0.1 * gradient, loss


weights = jnp.full((64, 32), 0.01)
for _ in range(20):
    weights, loss = step(weights)
    print(float(loss).hex())
weights.block_until_ready()
