"""A training loop that is "healthy", or that leaks in "forward" or "backward", or runs "out"."""

import sys

import torch

mode = sys.argv[1]
history = []
model = torch.nn.Sequential(
    torch.nn.Conv1d(4, 8, 3, padding=1),
    torch.nn.Flatten(),
    *(layer for _ in range(6) for layer in (torch.nn.Linear(1024, 1024), torch.nn.GELU())),
).cuda()
optimizer = torch.optim.AdamW(model.parameters())


def train_step():
    batch = torch.ones(64, 4, 128).pin_memory().cuda(non_blocking=True)
    loss = model(batch).square().mean()
    loss.backward()
    if mode == "backward":
        history.append(model[2].weight.grad)
    optimizer.step()
    optimizer.zero_grad()
    if mode in ("forward", "out"):
        history.append(torch.ones(1 << 20, device="cuda"))  # leak
    return loss.item()


for _ in range(400):
    train_step()
if mode == "out":
    try:
        torch.empty(1 << 40, dtype=torch.uint8, device="cuda")  # too large
    except torch.OutOfMemoryError:
        print("refused", file=sys.stderr)
print(torch.cuda.memory_allocated(), torch.cuda.memory_reserved())
