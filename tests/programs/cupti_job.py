"""Queues work on the simulated driver, and tells the simulated CUPTI when each piece ran.

Prints the time from which those are counted. The argument says how the records get out: by a
routine flush ("running"), by the forced one at "exit" or at a "reset", or not at all because
another profiler has "taken" CUPTI.
"""

import ctypes
import sys
import time
from ctypes import byref, c_uint64, c_void_p

COPY, FILL, DRIVER_CALL, PEER_COPY = 1, 2, 4, 22
PAGEABLE, PINNED, DEVICE = 1, 2, 3
NON_BLOCKING, RELAXED = 1, 2

ending = sys.argv[1]
cuda, cupti = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libcupti.so.13")
cupti.sim_cupti_holds_records.restype = ctypes.c_bool


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def enqueue(name, *arguments):
    call(name, *arguments)
    return cupti.sim_cupti_last_work()


def launch(kernel, stream):
    return enqueue("cuLaunchKernel", kernel, 2, 3, 4, 5, 6, 7, 20, stream, None, None)


if ending == "taken":
    assert cupti.cuptiSubscribe(byref(c_void_p()), cupti.cuptiUnsubscribe) == 0
call("cuInit", 0)
call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
module = make("cuModuleLoadData", b".entry empty .entry lost")
empty, lost = (make("cuModuleGetFunction", module, name) for name in (b"empty", b"lost"))
one, two = (make("cuStreamCreate", NON_BLOCKING) for _ in range(2))
device, other = (make("cuMemAlloc_v2", c_uint64(8000)) for _ in range(2))
pinned, pageable = make("cuMemAllocHost_v2", c_uint64(8000)), ctypes.create_string_buffer(8000)

call("cuStreamBeginCapture_v2", one, RELAXED)
launch(empty, one)
call("cuMemsetD8Async", device, 0, c_uint64(64), one)
graph = c_void_p()
call("cuStreamEndCapture", one, byref(graph))
executable = make("cuGraphInstantiateWithFlags", graph, c_uint64(0))

first, second, beside = launch(empty, one), launch(empty, one), launch(empty, two)
unfinished = launch(lost, two)
up = enqueue("cuMemcpyHtoDAsync_v2", device, pinned, c_uint64(8000), one)
down = enqueue("cuMemcpyDtoHAsync_v2", pageable, device, c_uint64(3000), one)
across = enqueue("cuMemcpyDtoDAsync_v2", other, device, c_uint64(500), one)
fill = enqueue("cuMemsetD8Async", device, 0, c_uint64(100), one)
replay = enqueue("cuGraphLaunch", executable, one)
call("cuCtxSynchronize")

origin = time.clock_gettime_ns(time.CLOCK_BOOTTIME) + 10_000_000
print(origin)
time.sleep(0.02)


def span(start, end):
    return c_uint64(origin + start), c_uint64(origin + end)


# Out of order, as CUPTI gives them.
cupti.sim_cupti_add_kernel(second, *span(5_000, 8_001), 0, b"empty")
cupti.sim_cupti_add_transfer(fill, *span(40_000, 40_700), 0, FILL, 100, 0, 0)
cupti.sim_cupti_add_transfer(replay, *span(56_000, 56_900), 2, FILL, 64, 0, 0)
cupti.sim_cupti_add_kernel(replay, *span(50_000, 55_000), 1, b"empty")
cupti.sim_cupti_add_foreign(DRIVER_CALL)
cupti.sim_cupti_add_kernel(first, *span(0, 1_234), 0, b"empty")
cupti.sim_cupti_add_transfer(down, *span(20_000, 26_000), 0, COPY, 3000, DEVICE, PAGEABLE)
cupti.sim_cupti_add_transfer(up, *span(10_000, 14_000), 0, COPY, 8000, PINNED, DEVICE)
cupti.sim_cupti_add_transfer(across, *span(30_000, 30_250), 0, PEER_COPY, 500, DEVICE, DEVICE)
cupti.sim_cupti_add_kernel(beside, *span(1_000, 7_000), 0, b"empty")
# Neither of these can be shown: one has no times, and the other no call.
cupti.sim_cupti_add_kernel(unfinished, c_uint64(0), c_uint64(0), 0, b"lost")
cupti.sim_cupti_add_kernel(replay + 100_000, *span(60_000, 61_000), 0, b"internal")
cupti.sim_cupti_release(ending != "running", 70, 200)

if ending == "reset":
    call("cuDevicePrimaryCtxReset_v2", 0)
    assert not cupti.sim_cupti_holds_records()
while ending == "running" and cupti.sim_cupti_holds_records():
    time.sleep(0.01)
