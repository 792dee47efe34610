"""Things that device timing could break. The argument picks one."""

import sys
import threading
import time

import torch


def graphs():
    """Captures again and again, while another thread's work is still being timed."""
    stop = threading.Event()
    other = torch.zeros(1 << 20, device="cuda").add_(0)

    def keep_busy():
        with torch.cuda.stream(torch.cuda.Stream()):
            while not stop.is_set():
                other.add_(1)

    thread = threading.Thread(target=keep_busy)
    thread.start()
    values = torch.ones(256, device="cuda")
    side = torch.cuda.Stream()
    for _ in range(40):
        graph = torch.cuda.CUDAGraph(keep_graph=True)
        with torch.cuda.graph(graph):
            values.add_(1)
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                values.mul_(1.01)
            torch.cuda.current_stream().wait_stream(side)
            stop.wait(0.02)
        for _ in range(5):
            graph.replay()
    stop.set()
    thread.join()
    from cuda.bindings import driver

    print(values.sum().item().hex(), driver.cuGraphGetNodes(graph.raw_cuda_graph())[-1], "nodes")


def profiler():
    values = torch.ones(1 << 20, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(200):
            values.mul_(1.001)
        torch.cuda.synchronize()
    on_device = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    print(len(on_device), values[0].item().hex())


def device_assert():
    values = torch.ones(16, device="cuda")
    index = torch.tensor([99], device="cuda")
    # The error takes the events of any work that was not read in time.
    time.sleep(0.5)
    for attempt in range(2):
        try:
            values[index]
            torch.cuda.synchronize()
        except RuntimeError as error:
            print(attempt, str(error).splitlines()[0])
    sys.exit(4)


globals()[sys.argv[1]]()
