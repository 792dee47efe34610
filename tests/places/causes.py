"""Steps with one cause of idling between them. The test makes the frameworks that it imports."""

import gc
import queue
import socket
import sys
import threading
import time

from simulated import download, launch, upload, wait

STEPS = 24
PAUSE = 0.03


def in_thread(function, name):
    threading.Thread(target=function, name=name, daemon=True).start()


def slow_input(step):
    from torch.utils.data import dataloader

    dataloader.fetch(lambda: time.sleep(PAUSE))  # slow_input


def checkpoint(step):
    from torch import serialization

    if step % 6 == 5:
        serialization.save(lambda: time.sleep(4 * PAUSE))  # checkpoint


def evaluate():
    time.sleep(4 * PAUSE)  # evaluation


def evaluation(step):
    time.sleep(PAUSE / 3)
    if step % 4 == 3:
        evaluate()


def garbage_collection(step, junk=[]):  # noqa: B006
    junk += [[] for _ in range(0 if junk else 1_000_000)]
    if step % 2:
        gc.collect()  # garbage_collection


def traced_function():
    time.sleep(4 * PAUSE)


def compilation(step):
    from jax._src import compiler

    if step % 6 == 5:
        compiler.compile(traced_function)  # compilation


def sync_in_loop(step):
    from jax._src import array

    for _ in range(10):
        array._value(lambda: (download(), time.sleep(PAUSE / 10)))  # sync_in_loop


def new_shapes():
    """No launch comes all through the run, so only the last shape's steps are steady."""
    from jax._src import compiler

    for size in range(4):
        compiler.compile(traced_function)  # new_shapes
        for blocks in [100 + 3 * size + kernel for kernel in range(3)] * 20:
            launch(1000, blocks)
        wait()


def healthy(step):
    pass


def hog():
    while True: pass  # fmt: skip # noqa: E701 # gil_contention


def gil_contention(step):
    if not step:
        in_thread(hog, "metrics")
    time.sleep(0.001)


def host_pause(step):
    time.sleep(PAUSE)  # host_pause


def server(step, ends=socket.socketpair(), requests=queue.Queue()):  # noqa: B008
    """Requests come by a socket, and by a queue."""
    threading.Timer(PAUSE, *((ends[0].send, [b"x"]) if step % 2 else (requests.put, [1]))).start()
    if step % 2:
        ends[1].makefile("rb", 0).read(1)
    else:
        requests.get()


def starting_nccl(step):
    from torch.distributed import distributed_c10d

    distributed_c10d.barrier(lambda: time.sleep(PAUSE))


def starved_cpu(step):
    # Several of the scheduler's slices. A thread that has just woken gets its first at once.
    sum(range(2_500_000))  # starved_cpu


def train(between_steps):
    for number in range(STEPS):
        upload()
        for blocks in (64, 65, 66):
            launch(3000, blocks)
        wait()
        between_steps(number)
    upload()
    wait()


if sys.argv[1] == "new_shapes":
    new_shapes()
else:
    train(globals()[sys.argv[1]])
