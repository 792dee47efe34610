"""Jobs that leak inside a pool, run out of memory, or are healthy. Each prints its own totals."""

import contextlib
import sys

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
kept = []


def train(steps, hook=None, after=None, prepare=lambda model: model):
    import torch

    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    if hook:
        model.layers[1].linear1.register_forward_hook(lambda _, __, output: hook(output))
    optimizer = torch.optim.AdamW(model.parameters())
    run = prepare(model)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = run(torch.randn(8, 128, 256, device="cuda")).square().mean()  # forward
        loss.backward()  # backward
        optimizer.step()
        if after:
            after(model)
    kept.append((model, optimizer))


def healthy():
    train(500)


def compiled():
    import torch

    train(300, prepare=lambda model: torch.compile(model, mode="reduce-overhead"))


def generates():
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_attention_heads": 8}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=8, **sizes)).cuda()
    prompt = torch.ones(4, 8, dtype=torch.long, device="cuda")
    kept.append(model.generate(prompt, min_new_tokens=400, max_new_tokens=400))


def leaks():
    import torch

    size = int(sys.argv[2])
    train(500, lambda _: kept.append(torch.empty(size, dtype=torch.uint8, device="cuda")))  # leak


def keeps_gradients():
    train(300, after=lambda model: kept.append(model.layers[0].linear1.weight.grad))


def dies_of_growth():
    import torch

    ballast = torch.cuda.mem_get_info()[0] - 3 * GIB
    kept.append(torch.empty(ballast, dtype=torch.uint8, device="cuda"))
    train(10**6, lambda output: kept.append(output.detach().clone()))  # fatal leak


def fragments():
    import torch

    torch.cuda.set_per_process_memory_fraction(4000 * MIB / torch.cuda.mem_get_info()[1])
    on_gpu = {"dtype": torch.uint8, "device": "cuda"}
    torch.empty(2400 * MIB, **on_gpu)
    kept.extend(torch.empty(16 * MIB, **on_gpu) for _ in range(20))  # pins
    torch.empty(2400 * MIB, **on_gpu)


def run_jax(each_step):
    import jax
    import jax.numpy as jnp

    def loss(weights, data):
        for weight in weights:
            data = jnp.tanh(data @ weight)
        return data.mean()

    def descend(weights, data):
        return [w - 0.01 * g for w, g in zip(weights, jax.grad(loss)(weights, data), strict=True)]

    step = jax.jit(descend, donate_argnums=0)
    weights, data = [jnp.ones((512, 512)) for _ in range(30)], jnp.ones((256, 512))
    for _ in range(1500):
        weights = jax.block_until_ready(step(weights, data))
        each_step(data)
    kept.append((weights, data))


def jax_healthy():
    run_jax(lambda data: None)


def jax_leaks():
    run_jax(lambda data: kept.append((data + 1).block_until_ready()))  # jax leak


def print_totals():
    if "jax" in sys.argv[1]:
        figures = sys.modules["jax"].devices()[0].memory_stats()
        print(figures["bytes_in_use"], figures["pool_bytes"])
    else:
        cuda = sys.modules["torch"].cuda
        print(cuda.memory_allocated(), cuda.memory_reserved())


with contextlib.suppress(RuntimeError if sys.argv[1] in ("dies_of_growth", "fragments") else ()):
    globals()[sys.argv[1]]()
print_totals()
