"""The benchmark's JAX workload: a small transformer from flax's layers, trained with optax."""

import functools
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# Tuning would choose other kernels in each process.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"

import flax.linen as nn
import jax
import optax

WIDTH, WORDS, LAYERS = 256, 8192, 4


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(WORDS, WIDTH)(tokens)
        for _ in range(LAYERS):
            mask = nn.make_causal_mask(tokens)
            x += nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))
        return nn.Dense(WORDS)(nn.LayerNorm()(x))


def training(**options):
    model, optimizer = Transformer(), optax.adamw(1e-5)
    tokens = jax.random.randint(jax.random.key(0), (4, 128), 0, WORDS)
    weights = jax.jit(model.init)(jax.random.key(1), tokens)
    state = [weights, optimizer.init(weights)]

    def loss_of(weights):
        logits = model.apply(weights, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()

    @functools.partial(jax.jit, compiler_options=options)
    def update(weights, moments):
        loss, slopes = jax.value_and_grad(loss_of)(weights)
        changes, moments = optimizer.update(slopes, moments, weights)
        return optax.apply_updates(weights, changes), moments, loss

    def step():
        *state[:], loss = update(*state)
        float(loss)

    return step


# Tuning gives some products to cuBLAS, and XLA replaces their child graphs at every step.
MAKERS = {"jax": training, "jax-cublas": lambda: training(xla_gpu_enable_triton_gemm=False)}
