"""Reaches the driver as Numba's ctypes binding does, and calls each of its 75 functions.

Usage: numba_binding.py legacy|per-thread [IPC_HANDLE]
"""

import ctypes
import subprocess
import sys
import threading
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_void_p, py_object
from pathlib import Path

PTX = Path(__file__).with_name("kernels.ptx")
MODE = sys.argv[1]
ENDINGS = ["_v2_ptds", "_v2_ptsz", "_ptds", "_ptsz"] * (MODE == "per-thread") + ["_v2", ""]
TAKE_A_CONTEXT = {"cuCtxSynchronize_v2", "cuCtxGetDevice_v2"}
SIZE = c_size_t(32)
Values = c_int * 8
library = ctypes.CDLL("libcuda.so")


class IpcHandle(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 64)]


def attempt(name, *arguments):
    symbols = [name + ending for ending in ENDINGS if name + ending not in TAKE_A_CONTEXT]
    return next(getattr(library, s) for s in symbols if hasattr(library, s))(*arguments)


def call(name, *arguments):
    status = attempt(name, *arguments)
    assert status == 0, (name, status)


def get(kind, name, *arguments):
    result = kind()
    call(name, byref(result), *arguments)
    return result


def read(memory):
    values = Values()
    call("cuMemcpyDtoH", values, memory, SIZE)
    return list(values)


def start():
    call("cuInit", 0)
    call("cuDevicePrimaryCtxSetFlags", 0, 4)
    context = get(c_void_p, "cuDevicePrimaryCtxRetain", 0)
    call("cuCtxPushCurrent", context)
    return context


def ask_about_the_device(context):
    name, major, minor, flags = ctypes.create_string_buffer(64), c_int(), c_int(), c_uint()
    call("cuDeviceGetName", name, 64, get(c_int, "cuDeviceGet", 0))
    call("cuDeviceComputeCapability", byref(major), byref(minor), 0)
    call("cuDevicePrimaryCtxGetState", 0, byref(flags), byref(c_int()))
    call("cuDeviceGetUuid", ctypes.create_string_buffer(16), 0)
    call("cuMemGetInfo", byref(c_size_t()), byref(c_size_t()))
    print(name.value, major, minor, get(c_int, "cuDeviceGetAttribute", 10, 0))
    print(*(get(c_int, n) for n in ("cuDriverGetVersion", "cuDeviceGetCount", "cuCtxGetDevice")))
    print(get(c_int, "cuDeviceCanAccessPeer", 0, 0), attempt("cuCtxEnablePeerAccess", context, 0))
    assert get(c_void_p, "cuCtxGetCurrent").value == context.value


def link_and_load(text):
    state, image, log = c_void_p(), c_void_p(), ctypes.create_string_buffer(500)
    options, values = (c_int * 3)(3, 4, 0), (c_void_p * 3)(ctypes.addressof(log), len(log), 32)
    call("cuLinkCreate", 3, options, values, byref(state))
    call("cuLinkAddFile", state, 1, bytes(PTX), 0, None, None)
    call("cuLinkAddData", state, 1, text, c_size_t(len(text)), b"more.ptx", 0, None, None)
    call("cuLinkComplete", state, byref(image), byref(c_size_t()))
    module = get(c_void_p, "cuModuleLoadDataEx", image, 0, None, None)
    call("cuLinkDestroy", state)
    return module


def size_blocks(kernel):
    asked = []
    shared_for = ctypes.CFUNCTYPE(c_size_t, c_int)(lambda block: asked.append(block) or 0)
    grid, block, none = c_int(), c_int(), c_size_t(0)
    for ending, flags in (("", []), ("WithFlags", [0])):
        name = f"cuOccupancyMaxActiveBlocksPerMultiprocessor{ending}"
        print(get(c_int, name, kernel, 128, none, *flags))
        name = f"cuOccupancyMaxPotentialBlockSize{ending}"
        call(name, byref(grid), byref(block), kernel, shared_for, none, 256, *flags)
    print(grid, block, asked[:3], get(c_int, "cuFuncGetAttribute", 0, kernel))
    call("cuFuncSetCacheConfig", kernel, 2)


def use_host_memory():
    pinned, own = get(c_void_p, "cuMemHostAlloc", SIZE, 2), Values()
    get(c_void_p, "cuMemHostGetDevicePointer", pinned, 0)
    print(get(c_uint, "cuMemHostGetFlags", pinned))
    call("cuMemFreeHost", pinned)
    call("cuMemHostRegister", own, SIZE, 0)
    call("cuMemHostUnregister", own)
    call("cuMemFree", get(c_void_p, "cuMemAllocManaged", SIZE, 1))


def compute(kernel, first, second):
    arguments = (c_void_p * 1)(ctypes.addressof(first))
    call("cuMemsetD8", second, 1, SIZE)
    call("cuMemcpyHtoD", first, Values(*range(8)), SIZE)
    call("cuLaunchKernel", kernel, 1, 1, 1, 8, 1, 1, 0, None, arguments, None)
    call("cuLaunchCooperativeKernel", kernel, 1, 1, 1, 8, 1, 1, 0, None, arguments)
    call("cuMemcpyDtoD", second, first, SIZE)
    print(read(second))


def use_a_stream(first, second):
    stream, values, seen = get(c_void_p, "cuStreamCreate", 0), Values(), []
    began, ended = (get(c_void_p, "cuEventCreate", 0) for _ in range(2))
    call("cuEventRecord", began, stream)
    sent = Values(*range(10, 18))
    call("cuMemcpyHtoDAsync", second, sent, SIZE, stream)
    call("cuMemsetD8Async", second, 0, c_size_t(4), stream)
    call("cuMemcpyDtoDAsync", first, second, SIZE, stream)
    call("cuMemcpyDtoHAsync", values, first, SIZE, stream)

    @ctypes.CFUNCTYPE(None, c_void_p, c_int, py_object)
    def report(handle, status, data):
        is_main = threading.current_thread() is threading.main_thread()
        data.append((handle == stream.value, status, is_main))

    call("cuStreamAddCallback", stream, report, py_object(seen), 0)
    call("cuEventRecord", ended, stream)
    call("cuStreamWaitEvent", None, ended, 0)
    call("cuEventSynchronize", ended)
    call("cuEventQuery", ended)
    call("cuStreamSynchronize", stream)
    print(list(values), seen, get(c_float, "cuEventElapsedTime", began, ended).value >= 0)
    call("cuEventDestroy", began)
    call("cuEventDestroy", ended)
    call("cuStreamDestroy", stream)


def export():
    context = start()
    call("cuProfilerStart")
    ask_about_the_device(context)
    header = PTX.read_bytes().split(b"\n\n")[0]
    module = link_and_load(header + b"\n.visible .entry other() { ret; }\n\0")
    kernel, size = get(c_void_p, "cuModuleGetFunction", module, b"add_one"), c_size_t()
    get(c_void_p, "cuModuleGetGlobal", byref(size), module, b"counter")
    size_blocks(kernel)
    use_host_memory()
    first, second = (get(c_void_p, "cuMemAlloc", SIZE) for _ in range(2))
    base = get(c_void_p, "cuMemGetAddressRange", byref(c_size_t()), c_void_p(first.value + 4))
    print(size, base.value == first.value, get(c_int, "cuPointerGetAttribute", 9, first))
    compute(kernel, first, second)
    use_a_stream(first, second)
    call("cuCtxSynchronize")
    handle = bytes(get(IpcHandle, "cuIpcGetMemHandle", first)).hex()
    sys.stdout.flush()
    subprocess.run([sys.executable, __file__, MODE, handle], check=True)
    call("cuMemFree", first)
    call("cuMemFree", second)
    call("cuModuleUnload", module)
    call("cuProfilerStop")
    get(c_void_p, "cuCtxPopCurrent")
    call("cuCtxDestroy", get(c_void_p, "cuCtxCreate", 0, 0))
    call("cuDevicePrimaryCtxRelease", 0)
    call("cuDevicePrimaryCtxReset", 0)


def open_shared(handle):
    start()
    memory = get(c_void_p, "cuIpcOpenMemHandle", IpcHandle.from_buffer_copy(handle), 1)
    print("shared", read(memory))
    call("cuIpcCloseMemHandle", memory)


if sys.argv[2:]:
    open_shared(bytes.fromhex(sys.argv[2]))
else:
    export()
