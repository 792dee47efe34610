"""Stream callbacks through ctypes: directly, in a graph, and after a device error."""

import ctypes
from ctypes import byref, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
TRAP = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry fail() { trap; }\n"
seen = []
callback = ctypes.CFUNCTYPE(None, c_void_p, ctypes.c_int, c_void_p)(
    lambda on, status, data: seen.append((on == stream.value, status, data))
)
host_function = ctypes.CFUNCTYPE(None, c_void_p)(seen.append)
context, stream, graph, replay, node, module, kernel = (c_void_p() for _ in range(7))

cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuStreamCreate(byref(stream), 1)
cuda.cuStreamAddCallback(stream, callback, c_void_p(11), 0)

cuda.cuStreamBeginCapture_v2(stream, 0)
cuda.cuLaunchHostFunc(stream, host_function, c_void_p(22))
cuda.cuStreamEndCapture(stream, byref(graph))
cuda.cuGraphGetNodes(graph, byref(node), byref(ctypes.c_size_t(1)))
params = (c_void_p * 2)()
cuda.cuGraphHostNodeGetParams(node, params)
print(params[0] == ctypes.cast(host_function, c_void_p).value, params[1])
cuda.cuGraphInstantiateWithFlags(byref(replay), graph, 0)
for _ in range(3):
    cuda.cuGraphLaunch(replay, stream)
cuda.cuStreamSynchronize(stream)

cuda.cuModuleLoadData(byref(module), TRAP)
cuda.cuModuleGetFunction(byref(kernel), module, b"fail")
# The sleep keeps the error from being known before both callbacks are queued.
sleep = ctypes.CDLL(None).usleep
cuda.cuLaunchHostFunc(stream, sleep, c_void_p(200_000))
cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, None, None)
cuda.cuLaunchHostFunc(stream, host_function, c_void_p(33))
cuda.cuStreamAddCallback(stream, callback, c_void_p(44), 0)
print(cuda.cuStreamSynchronize(stream))
sleep(300_000)
print(seen, cuda.cuDevicePrimaryCtxReset_v2(0))
