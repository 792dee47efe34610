"""A training loop that is "healthy", or has one fault: "item", "loader", "unpinned" or "cache"."""

import sys
import time

import torch

fault, steps = sys.argv[1], int(sys.argv[2])
ROWS, WIDTH = 4096, 2048
torch.set_float32_matmul_precision("high")
layers = (part for _ in range(4) for part in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU()))
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
data = torch.randn(ROWS, WIDTH)
if fault != "unpinned":
    data = data.pin_memory()


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return steps

    def __getitem__(self, index):
        if fault == "loader":
            time.sleep(0.02)  # loader
        return data


def count_hits(output):
    if fault != "item":
        return (output[:200, 0] > 0).sum()
    hits = 0
    for row in range(200):
        hits += (output[row, 0] > 0).item()  # item
    return hits


for batch in torch.utils.data.DataLoader(Batches(), batch_size=None):
    inputs = batch.cuda(non_blocking=True)  # batch
    output = model(inputs)
    count_hits(output)
    output.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    if fault == "cache":
        torch.cuda.empty_cache()  # cache
torch.cuda.synchronize()
