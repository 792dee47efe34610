"""One of four real NCCL ranks that share a GPU. The argument says what goes wrong, if anything.

They train with DDP, and also reduce in two groups that overlap. The comments are for the tests.
"""

import os
import signal
import sys
import threading
import time

RANK, CASE = int(os.environ["RANK"]), sys.argv[1]
os.environ.update(NCCL_HOSTID=f"host{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

GROUPS = [[0, 1, 2], [2, 3]]
STEPS = 30


def end_soon():
    """As a watchdog would."""
    threading.Timer(5, os._exit, [1]).start()


def load_batch():
    time.sleep(0.15 if (CASE, RANK) == ("slow", 1) else 0)  # slow
    return torch.ones(64, 512, device="cuda")


def go_wrong(loss):
    end_soon()
    if (CASE, RANK) == ("absent", 3):
        time.sleep(60)  # absent
    if (CASE, RANK) == ("killed", 3):
        os.kill(os.getpid(), signal.SIGKILL)
    if (CASE, RANK) == ("mismatch", 1):
        dist.broadcast(loss, 0)  # mismatch
        torch.cuda.synchronize()


def train(groups):
    layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4)))
    model = torch.nn.parallel.DistributedDataParallel(layers.cuda())
    loss = torch.ones(1024, device="cuda")
    for step in range(STEPS):
        model(load_batch()).sum().backward()
        if step == STEPS - 1 and CASE in ("absent", "killed", "mismatch"):
            torch.cuda.synchronize()
            go_wrong(loss)
        for group in reversed(groups):
            dist.all_reduce(loss, group=group)  # group
        dist.all_reduce(loss)  # all
        torch.cuda.synchronize()  # wait


def replay():
    values, graph = torch.ones(1024, device="cuda"), torch.cuda.CUDAGraph()
    dist.all_reduce(values)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):  # capture
        for _ in range(3):
            dist.all_reduce(values.mul_(0.25))  # captured
    for _ in range(STEPS):
        graph.replay()
    torch.cuda.synchronize()
    end_soon()
    if RANK == 3:
        time.sleep(60)
    graph.replay()
    torch.cuda.synchronize()


def pass_along():
    values = torch.ones(1024, device="cuda")
    for step in range(STEPS):
        if step == STEPS - 1:
            end_soon()
            time.sleep(60 if RANK == 1 else 0)
        if RANK > 0:
            dist.recv(values, RANK - 1)
        if RANK < 3:
            dist.send(values, RANK + 1)
        torch.cuda.synchronize()


# With a device, PyTorch splits the groups off the first communicator.
device = torch.device("cuda", 0) if CASE in ("absent", "pipeline") else None
store = f"file://{os.environ['STORE']}"
dist.init_process_group("nccl", init_method=store, rank=RANK, world_size=4, device_id=device)
if CASE == "graph":
    replay()
elif CASE == "pipeline":
    pass_along()
else:
    made = [(members, dist.new_group(members)) for members in GROUPS]
    train([group for members, group in made if RANK in members])
    dist.destroy_process_group()
