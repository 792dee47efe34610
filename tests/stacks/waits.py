"""Waits outside CUDA, or for a callback that waits for the GIL. The comments are for the tests."""

import ctypes
import threading

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel = (ctypes.c_void_p() for _ in range(3))
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)


def stand_by():
    threading.Event().wait()  # bystander


def spin():
    while True:  # spinner
        pass


def deadlock(keeps_gil):
    cuda.cuModuleLoadData(ctypes.byref(module), b".entry sleep")
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"sleep")
    delay_ns = ctypes.pointer(ctypes.c_uint64(10**9))
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: keeps_gil or stand_by())
    driver = ctypes.PyDLL("libcuda.so.1") if keeps_gil else cuda
    driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, ctypes.byref(delay_ns), None)
    driver.cuLaunchHostFunc(None, callback, None)
    driver.cuCtxSynchronize()  # deadlock


threading.Thread(target=stand_by, name="bystander", daemon=True).start()
order = input()
print("done", flush=True)
if order == "outside":
    threading.Thread(target=spin, name="spinner", daemon=True).start()
    input()  # outside
else:
    deadlock(order == "deadlock")
