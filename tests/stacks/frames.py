"""Leaks from many kinds of Python frame, and prints Python's own view of each stack by size."""

import asyncio
import ctypes
import json
import sys
import threading
import traceback
import weakref

cuda = ctypes.CDLL("libcuda.so.1")
relay = ctypes.CDLL("librelay.so")
context = ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
expected = {}


def call_and_look(*arguments):
    return cuda.cuMemAlloc_v2(*arguments), traceback.extract_stack()


def allocate(size):
    pointer = ctypes.c_uint64()
    _, stack = call_and_look(ctypes.byref(pointer), ctypes.c_size_t(size))
    expected[size] = [[frame.name, frame.filename, frame.lineno] for frame in reversed(stack)]
    return pointer


def called_back():
    allocate(1)


def calls_native():
    relay.relay(ctypes.CFUNCTYPE(None)(called_back))


def generate():
    yield [
        allocate(
            size,
        )
        for size in [2]
    ]


async def wait():
    await asyncio.sleep(0)
    allocate(3)


class Specialised:
    def __init__(self):
        allocate(4)


def make():
    return Specialised()


def recurse(depth):
    return recurse(depth - 1) if depth else allocate(5)


def on_thread():
    cuda.cuCtxSetCurrent(context)
    allocate(6)


class Buffer:
    def __init__(self, size):
        self.pointer, self.free = allocate(size), cuda.cuMemFree_v2

    def __del__(self):
        self.free(self.pointer)


calls_native()
list(generate())
asyncio.run(wait())
for _ in range(300):
    make()
recurse(300)
thread = threading.Thread(target=on_thread)
thread.start()
thread.join()
Buffer(7)
until_shutdown = Buffer(8)
weakref.finalize(make, cuda.cuMemFree_v2, allocate(9))
# The GIL stays held during this call, so a tracer that waited for it would hang.
ctypes.PyDLL("librelay.so").allocate_on_new_thread(context)

# Each code object takes the address of the one before.
for size in range(100, 160):
    name = ["fún", "関数", "fun"][size % 3]
    source = (
        "\n" * (size % 2) + f"def {name}():" + "\n" * (size % 7 * 60 + 1) + f" allocate({size})"
    )
    scope = {"allocate": allocate}
    exec(compile(source, f"made-{size // 4}-{'😀' * (size % 5 == 0)}.py", "exec"), scope)
    scope.pop(name)()
json.dump(expected, sys.stdout)
