"""A leaky training job. After some steps it is "killed", "spins", opens a "window", or "ends"."""

import os
import signal
import sys

import torch

# About ten seconds. The kernel ends by itself.
SPIN_CYCLES = 20_000_000_000
mode, steps = sys.argv[1], int(sys.argv[2])
history = []
model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(6))).cuda()
optimizer = torch.optim.AdamW(model.parameters())


def forward():
    history.append(torch.ones(1 << 18, device="cuda"))  # leak
    return model(torch.ones(64, 256, device="cuda")).square().mean()


def finish_step(loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item()


for _ in range(steps):
    finish_step(forward())
torch.cuda.nvtx.range_push("last step")
loss = forward()
if mode == "killed":
    for _ in range(7):
        torch.cuda._sleep(1000)
    print(torch.cuda.memory_allocated(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
if mode == "spins":
    torch.cuda._sleep(SPIN_CYCLES)
    print("spinning", flush=True)
    torch.cuda.synchronize()  # wait
if mode == "window":
    torch.cuda.profiler.start()
    for _ in range(7):
        torch.cuda._sleep(1000)
    torch.cuda.profiler.stop()
finish_step(loss)
