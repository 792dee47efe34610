"""Trains "llama", "convnet" or "compiled" for some steps. With a path, torch.profiler writes the
last five there."""

import sys
import time

import timm
import torch
import transformers
from turns import take_turn

LlamaForCausalLM = transformers.LlamaForCausalLM
PROFILED_STEPS = 5


def llama():
    config = transformers.LlamaConfig(
        vocab_size=8192,
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=4,
        num_attention_heads=8,
    )
    with torch.device("cuda"):
        model = LlamaForCausalLM(config)
    tokens = torch.randint(8192, (16, 512), device="cuda")
    return model, lambda model: model(input_ids=tokens, labels=tokens).loss  # llama


def convnet():
    model = timm.create_model("resnet34").cuda()
    images = torch.randn(128, 3, 224, 224, device="cuda")
    labels = torch.randint(1000, (128,), device="cuda")
    return model, lambda model: torch.nn.functional.cross_entropy(model(images), labels)  # convnet


def compiled():
    layer = torch.nn.TransformerEncoderLayer(1024, 8, 4096, 0.0, batch_first=True)
    model = torch.compile(torch.nn.Sequential(layer, torch.nn.Linear(1024, 4096)).cuda())
    inputs = torch.randn(32, 512, 1024, device="cuda")
    return model, lambda model: model(inputs).float().square().mean()  # compiled


def train(model, loss_of, optimizer, steps):
    for _ in range(steps):
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(model)
        loss.backward()  # backward
        optimizer.step()  # update
        optimizer.zero_grad()
    torch.cuda.synchronize()


def main(name, steps, profile=None):
    take_turn()
    torch.manual_seed(0)
    model, loss_of = globals()[name]()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    train(model, loss_of, optimizer, 3)
    start = time.perf_counter()
    train(model, loss_of, optimizer, int(steps))
    print((time.perf_counter() - start) / int(steps))
    if profile:
        with torch.profiler.profile(with_stack=True) as profiler:
            train(model, loss_of, optimizer, PROFILED_STEPS)
        profiler.export_chrome_trace(profile)


main(*sys.argv[1:])
