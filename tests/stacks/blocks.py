"""Two threads that wait for a kernel that runs for an hour."""

import ctypes
import threading

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel = (ctypes.c_void_p() for _ in range(3))
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(ctypes.byref(module), b".entry sleep")
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"sleep")
hour_ns = ctypes.pointer(ctypes.c_uint64(3600 * 10**9))
cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, ctypes.byref(hour_ns), None)


def wait():
    cuda.cuCtxSetCurrent(context)
    cuda.cuCtxSynchronize()  # wait


input()
print("done", flush=True)
threading.Thread(target=wait).start()
wait()  # main
