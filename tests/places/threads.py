"""Threads for the sampler to read: "known" ones, or ones that "churn" until Python shuts down."""

import asyncio
import ctypes
import errno
import os
import sys
import threading
import time

if "REFUSER" in os.environ:
    pread = {"x86_64": 17, "aarch64": 67}[os.uname().machine]
    ctypes.CDLL("libcuda.so.1")
    ctypes.CDLL(os.environ["REFUSER"]).refuse_system_call(pread, errno.EPERM)

from simulated import launch, wait


class Napper(threading.Thread):
    def __init__(self):
        self.first = "no name"
        super().__init__(name="näpper", daemon=True)

    def run(self):
        time.sleep(60)  # nap


def hog():
    while True: pass  # fmt: skip # noqa: E701 # hog


def known():
    Napper().start()
    spinner = threading.Thread(target=hog, name="hog", daemon=True)
    vars(spinner)
    spinner.start()
    for _ in range(60):
        launch(1)
        time.sleep(0.002)


def descend(depth):
    if depth:
        yield from descend(depth - 1)
    yield depth


async def hop():
    await asyncio.sleep(0)


def work(number):
    """Its code is freed at once, and so are its frames."""
    made = {}
    exec(compile(f"def f{number}(g): return sum(g(40))", f"made{number}.py", "exec"), made)
    made[f"f{number}"](descend)
    asyncio.run(hop())


def churn():
    """CPython itself may crash if a thread starts during shutdown, so only two last until then."""
    is_over = threading.Event()

    def start_threads():
        for number in range(10**9):
            if is_over.is_set():
                return
            thread = threading.Thread(target=work, args=[number])
            thread.start()
            thread.join()

    for _ in range(3):
        threading.Thread(target=start_threads).start()
    for _ in range(100):
        launch(1)
        time.sleep(0.005)
    is_over.set()
    Napper().start()
    threading.Thread(target=hog, daemon=True).start()


class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)


keeps_shutdown_going = SlowToGo()
globals()[sys.argv[1]]()
wait()
print("done")
