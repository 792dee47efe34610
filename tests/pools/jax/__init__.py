"""As much of JAX as it takes to drive the stand-in for its plugin."""

import ctypes

from simulated import launch

Words = ctypes.c_uint64 * 32
Call = ctypes.CFUNCTYPE(ctypes.c_uint64, Words)
plugin = ctypes.CDLL("xla_cuda_plugin.so")
plugin.GetPjrtApi.restype = ctypes.POINTER(ctypes.c_uint64)
table = plugin.GetPjrtApi()
DESTROY, MEMORY, EXECUTE, UPLOAD, COPY = (Call(table[5 + at]) for at in (58, 34, 55, 22, 92))
plans = []


def call(function, *fields):
    words = Words(ctypes.sizeof(Words), 0, *fields)
    if function(words):
        raise MemoryError
    return words


class Array:
    def __init__(self, handle):
        self.handle = handle

    def __del__(self, destroy=DESTROY, words=Words):
        destroy(words(0, 0, self.handle))


def upload(size):
    shape = Words(size)
    return Array(call(UPLOAD, 0, 0, 0, ctypes.addressof(shape))[14])


def compile_for(temporary, *sizes):
    plan = Words(temporary, len(sizes), *sizes)
    plans.append(plan)

    def execute(*donated):
        arguments, outputs = Words(*(array.handle for array in donated)), Words()
        lists = Words(ctypes.addressof(arguments), ctypes.addressof(outputs))
        at = ctypes.addressof(lists)
        call(EXECUTE, ctypes.addressof(plan), 0, at, 1, len(donated), at + 8)
        for blocks in range(len(sizes) // 4):
            launch(0, 1 + blocks)
        return [Array(handle) for handle in outputs[: len(sizes)]]

    return execute


def copy(array):
    return Array(call(COPY, array.handle)[4])


def memory_figures():
    """The bytes in use, in the pool, and at the peak."""
    words = call(MEMORY)
    return words[3], words[20], words[4]
