"""A stuck job of 1,024 ranks, each in a tensor, a data and a pipeline group."""

import contextlib
import itertools
import math
import signal
import time

from harness import PROGRAMS, cutrace_json
from worker import Worker

SIZES = (8, 16, 8)
ROOT_RANK, HOUR_US, AT_ONCE = 517, 3600 * 10**6, 128
PLACES = list(itertools.product(*map(range, SIZES)))


def group_of(place, axis):
    """The id of the communicator along that axis."""
    return 1 + axis * math.prod(SIZES) + PLACES.index((*place[:axis], 0, *place[axis + 1 :]))


def orders_of(place):
    """Twenty healthy steps. In the next, each stops at the first group that lacks a member."""
    groups = [group_of(place, axis) for axis in range(len(SIZES))]
    orders = [f"init {id} {size} {own}" for id, size, own in zip(groups, SIZES, place, strict=True)]
    orders += [*(f"AllReduce {id} 4096 0" for id in groups), "sync"] * 20
    root = PLACES[ROOT_RANK]
    for axis, id in enumerate(groups if place != root else ()):
        is_stuck = place[axis + 1 :] == root[axis + 1 :]
        orders.append(f"AllReduce {id} 4096 {HOUR_US * is_stuck}")
        if is_stuck:
            break
    return orders


def run_briefly(workers, order, root):
    for worker in workers:
        worker.send_signal(signal.SIGCONT)
        if order and worker is not root:
            worker.send(order)
    time.sleep(1.5 if order else 0.7)
    for worker in workers:
        worker.send_signal(signal.SIGSTOP)


def seconds_of_hang(folder):
    """While the ranks live, and from their files alone."""
    command, workers = [PROGRAMS / "linked", "is_a_rank"], []
    (folder / "rings").mkdir()
    with contextlib.ExitStack() as stack:
        # They are kept stopped, since their idle threads alone would fill a small machine.
        for rank, place in enumerate(PLACES):
            worker = Worker(folder / "traces", command, RANK=rank, CUTRACE_RINGS=folder / "rings")
            workers.append(stack.enter_context(worker).do(*orders_of(place)))
            worker.send_signal(signal.SIGSTOP)
        # Each blocks in the first round, and writes that down in the second.
        for order in ("sync", None):
            for first in range(0, len(workers), AT_ONCE):
                run_briefly(workers[first : first + AT_ONCE], order, workers[ROOT_RANK])
        seconds = []
        for rings in (folder / "rings", folder / "none"):
            start = time.perf_counter()
            hang = cutrace_json("hang", folder / "traces", env={"CUTRACE_RINGS": rings})
            seconds.append(time.perf_counter() - start)
            assert hang["odd_ranks"] == [ROOT_RANK], hang["odd_ranks"]
        return seconds
