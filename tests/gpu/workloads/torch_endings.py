"""PyTorch jobs that end badly, picked by the argument. The comments are for the tests."""

import ctypes
import os
import sys
import threading

import torch
import triton
import triton.language as tl
from torch import nn


def train(spoil):
    """A small language model, whose 400th batch is spoilt."""
    with torch.device("cuda"):
        words, head = nn.Embedding(1000, 128), nn.Linear(128, 1000)
        body = nn.TransformerEncoderLayer(128, 4, batch_first=True)
        batch = {"tokens": torch.randint(1000, (8, 64)), "labels": torch.randint(1000, (512,))}
    optimizer = torch.optim.AdamW([*words.parameters(), *body.parameters(), *head.parameters()])
    for step in range(500):
        batch[spoil].add_(1000 * (step == 400))
        hidden = words(batch["tokens"])  # bad_index
        scores = head(body(hidden)).flatten(0, 1)
        loss = nn.functional.cross_entropy(scores, batch["labels"])  # bad_label
        loss.backward()
        optimizer.step()
        loss.item()


def bad_index():
    train("tokens")


def bad_label():
    train("labels")


@triton.jit
def double(values, stride, size: tl.constexpr):
    at = values + tl.program_id(0).to(tl.int64) * stride + tl.arange(0, size)
    tl.store(at, 2 * tl.load(at))  # kernel


def new_shape():
    values, other = torch.ones(1 << 20, device="cuda"), torch.ones(64, 64, device="cuda")
    for step in range(5000):
        other = (other @ other).tanh()
        double[(1 << 22 if step == 4000 else 1024,)](values, 1024, 1024)  # new_shape
        other = other.softmax(0) + 1
        if step % 10 == 9:
            other.sum().item()


def in_graph():
    table, graph = torch.ones(1000, 64, device="cuda"), torch.cuda.CUDAGraph()
    rows, weights = torch.zeros(64, dtype=torch.long, device="cuda"), table[:64] @ table[:64]
    with torch.cuda.graph(graph):
        hidden = (weights @ weights).tanh()
        picked = table[rows]  # in_graph
        result = (picked @ hidden).sum()
    for step in range(3000):
        rows.fill_(5000 * (step == 2500))
        graph.replay()
        result.item()


def ruined_capture():
    values = torch.ones(8, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        values.sum().item()  # ruined_capture


def init_before_fork():
    torch.cuda.is_available()  # init_before_fork
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    if not os.fork():
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        torch.ones(1, device="cuda")
    os.wait()


def healthy_loader():
    total = torch.zeros(8, device="cuda")
    for batch in torch.utils.data.DataLoader(torch.ones(64, 8), num_workers=2, pin_memory=True):
        total += batch[0].cuda()
    total.sum().item()


def gil_deadlock():
    """A PyDLL keeps the GIL. So the way out is a thread that runs no Python."""
    torch.ones(1, device="cuda")
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    threading.Thread(target=threading.Event().wait, name="bystander", daemon=True).start()
    ctypes.CDLL(None).alarm(4)
    driver = ctypes.PyDLL("libcuda.so.1")
    torch.cuda._sleep(100_000_000)
    driver.cuLaunchHostFunc(None, callback, None)
    driver.cuCtxSynchronize()  # gil_deadlock


globals()[sys.argv[1]]()
