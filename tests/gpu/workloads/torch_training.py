"""Training through cuDNN, cuBLAS, NCCL, torch.compile, DataLoader workers and a CUDA graph."""

import os
import tempfile

import torch
import torch.distributed as dist
from torch import nn

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
os.environ["NCCL_SOCKET_IFNAME"] = "lo"
torch.manual_seed(1)
torch.use_deterministic_algorithms(True)


@torch.compile
def squared_error(output, target):
    return (torch.tanh(output) - target) ** 2


with tempfile.TemporaryDirectory() as folder:
    dist.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 8)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).cuda())
    optimizer = torch.optim.AdamW(model.parameters())
    data = torch.utils.data.TensorDataset(torch.randn(640, 3, 16, 16), torch.randn(640, 8))
    for images, target in torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True):
        with torch.autocast("cuda", torch.bfloat16):
            output = model(images.cuda(non_blocking=True))
        loss = squared_error(output.float(), target.cuda()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total = loss.detach().clone()
        # With one rank, only a scaled sum makes NCCL launch a kernel.
        dist.all_reduce(total, dist._make_nccl_premul_sum(2.0))
        print(total.item().hex())
    dist.destroy_process_group()

values = torch.ones(256, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    values.mul_(2).add_(1)
for _ in range(4):
    graph.replay()
print(values.sum().item(), torch.fft.rfft(values).abs().max().item())
