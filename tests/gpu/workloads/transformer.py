"""Trains a small transformer for the given number of steps, at the given width and length."""

import sys
import time

import torch
from torch import nn

steps, width, length = map(int, sys.argv[1:])
torch.manual_seed(1)
layer = nn.TransformerEncoderLayer(width, 8, 4 * width, 0.0, batch_first=True, norm_first=True)
blocks = nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
model = nn.Sequential(nn.Embedding(8192, width), blocks, nn.Linear(width, 8192)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(8192, (4, length), device="cuda")
times = []
for _ in range(steps):
    start = time.perf_counter()
    with torch.cuda.nvtx.range("step"):
        with torch.cuda.nvtx.range("forward"), torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
    times.append(time.perf_counter() - start)
print(f"median step {1e3 * sorted(times)[steps // 2]:.2f} ms")
