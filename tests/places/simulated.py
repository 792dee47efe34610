"""A few driver calls through ctypes, for Python jobs on the simulated driver."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel, memory = (ctypes.c_void_p() for _ in range(4))
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(ctypes.byref(module), b".entry sleep")
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"sleep")
cuda.cuMemAlloc_v2(ctypes.byref(memory), 1 << 20)
data = ctypes.create_string_buffer(1024)


def launch(microseconds, blocks=64):
    cuda.cuCtxSetCurrent(context)
    ns = ctypes.c_uint64(1000 * microseconds)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(ns))
    assert cuda.cuLaunchKernel(kernel, blocks, 1, 1, 32, 1, 1, 0, None, arguments, None) == 0


def upload():
    assert cuda.cuMemcpyHtoDAsync_v2(memory, data, len(data), None) == 0


def download():
    assert cuda.cuMemcpyDtoHAsync_v2(data, memory, 4, None) == 0


def wait():
    assert cuda.cuCtxSynchronize() == 0
