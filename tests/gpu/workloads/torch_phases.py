"""Training loops whose steps are hard to see. Each prints its steps' true median, in seconds.

"ahead": the host queues every step long before the device runs it.
"pauses": evaluation and a checkpoint come between the steps.
"compiled", "graphs": torch.compile's tuning launches more kernels than the training does.
"annotated": emit_nvtx gives every operator a range with a number in its name.
"""

import contextlib
import io
import itertools
import statistics
import sys
import time

import torch

kind, steps = sys.argv[1], int(sys.argv[2])
torch.manual_seed(0)


def index_step():
    table[index].sum().backward()


def train_step():
    loss = torch.nn.functional.cross_entropy(model(inputs).flatten(0, 1), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def pause(number):
    if number % 40 == 0:
        with torch.no_grad():
            sum(model(inputs).mean().item() for _ in range(60))
    if number == 60:
        torch.save(model.state_dict(), io.BytesIO())
        time.sleep(0.5)


if kind == "ahead":
    table = torch.ones(40000, 256, device="cuda", requires_grad=True)
    index = torch.zeros(224, 512, dtype=torch.long, device="cuda")
else:
    layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, dropout=0, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.TransformerEncoder(layer, 2 if kind in ("compiled", "graphs") else 4),
        torch.nn.Linear(512, 1000),
    ).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    inputs = torch.randn(32, 256, 512, device="cuda")
    labels = torch.randint(1000, (32 * 256,), device="cuda")
    if kind in ("compiled", "graphs"):
        options = {"coordinate_descent_tuning": kind == "compiled"}
        model = torch.compile(model, options=options | {"triton.cudagraphs": kind == "graphs"})

marks = [torch.cuda.Event(enable_timing=True) for _ in range(steps)]
with torch.autograd.profiler.emit_nvtx() if kind == "annotated" else contextlib.nullcontext():
    for number, mark in enumerate(marks, 1):
        (index_step if kind == "ahead" else train_step)()
        mark.record()
        if kind == "pauses":
            pause(number)
torch.cuda.synchronize()
print(statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(marks)) / 1e3)
