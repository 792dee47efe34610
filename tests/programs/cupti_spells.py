"""Launches a kernel and a graph of two every few milliseconds, and has the simulated CUPTI report
those that come while it records. Midway it may start a profiler: with "looks_up" by dlsym, or else
from the library that is named.

Prints the launches of each, and how often CUPTI was finalized.
"""

import ctypes
import sys
import time
from ctypes import byref, c_uint64, c_void_p

cuda, cupti = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libcupti.so.13")
cupti.sim_cupti_holds_records.restype = cupti.sim_cupti_is_recording.restype = ctypes.c_bool


def make(name, *arguments):
    handle = c_void_p()
    assert getattr(cuda, name)(byref(handle), *arguments) == 0, name
    return handle


def launch():
    assert cuda.cuLaunchKernel(kernel, 2, 3, 4, 5, 6, 7, 0, stream, None, None) == 0
    return cupti.sim_cupti_last_work()


def report(alone, replay):
    now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    for node, call in enumerate((alone, replay, replay)):
        start = now + 2000 * node
        cupti.sim_cupti_add_kernel(call, c_uint64(start), c_uint64(start + 1500), node, b"empty")
    cupti.sim_cupti_release(False, 0, 0)


assert cuda.cuInit(0) == 0
cuda.cuCtxSetCurrent(make("cuDevicePrimaryCtxRetain", 0))
kernel = make("cuModuleGetFunction", make("cuModuleLoadData", b".entry empty"), b"empty")
stream, graph = make("cuStreamCreate", 1), c_void_p()
cuda.cuStreamBeginCapture_v2(stream, 2)
launch()
launch()
cuda.cuStreamEndCapture(stream, byref(graph))
executable = make("cuGraphInstantiateWithFlags", graph, c_uint64(0))

launches, deadline = 0, time.monotonic() + 60
while cupti.sim_cupti_finalizations() < 2 and time.monotonic() < deadline:
    # So a graph is nearly always waiting to run.
    cuda.cuStreamSynchronize(stream)
    cuda.cuLaunchHostFunc(stream, ctypes.CDLL(None).usleep, c_void_p(8000))
    alone = launch()
    assert cuda.cuGraphLaunch(executable, stream) == 0
    launches += 1
    if cupti.sim_cupti_is_recording() and not cupti.sim_cupti_holds_records():
        report(alone, cupti.sim_cupti_last_work())
    time.sleep(0.005)
    if sys.argv[1:] and launches == 10:
        if sys.argv[1] == "looks_up":
            assert cupti.cuptiSubscribe(byref(c_void_p()), cupti.cuptiUnsubscribe) == 0
        else:
            assert ctypes.CDLL(sys.argv[1]).start_profiling() == 0
        assert not cupti.sim_cupti_is_recording()
        deadline = time.monotonic() + 1
cuda.cuStreamSynchronize(stream)
print(launches, cupti.sim_cupti_finalizations())
