"""Drives libgpuarray. Usage: gpuarray.py LIBRARY [kernel]"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

GA_BUFFER, GA_USE_CUDA = -1, 0x2000
SOURCE = b'extern "C" __global__ void triple(int *values) { values[threadIdx.x] *= 3; }'
SIZE, START = c_size_t(32), c_size_t(0)
library = ctypes.CDLL(sys.argv[1])
library.gpucontext_error.restype = c_char_p
library.gpudata_alloc.restype = library.gpukernel_init.restype = c_void_p
context, properties = c_void_p(), c_void_p()


def check(status):
    assert status == 0, library.gpucontext_error(context, status)


check(library.gpucontext_props_new(byref(properties)))
check(library.gpucontext_props_cuda_dev(properties, 0))
check(library.gpucontext_init(byref(context), b"cuda", properties))
first, second = (c_void_p(library.gpudata_alloc(context, SIZE, None, 0, None)) for _ in range(2))
values = (c_int * 8)(*range(8))
check(library.gpudata_memset(second, START, 0))
check(library.gpudata_write(first, START, values, SIZE))
if sys.argv[2:]:
    status, log = c_int(), c_char_p()
    source = [1, byref(c_char_p(SOURCE)), byref(c_size_t(len(SOURCE))), b"triple"]
    types = [1, byref(c_int(GA_BUFFER)), GA_USE_CUDA]
    kernel = c_void_p(library.gpukernel_init(context, *source, *types, byref(status), byref(log)))
    assert kernel, (log.value, library.gpucontext_error(context, status))
    shape = [1, byref(c_size_t(1)), byref(c_size_t(8)), c_size_t(0)]
    check(library.gpukernel_call(kernel, *shape, byref(first)))
    library.gpukernel_release(kernel)
check(library.gpudata_move(second, START, first, START, SIZE))
check(library.gpudata_read(values, second, START, SIZE))
check(library.gpudata_sync(second))
print(list(values))
library.gpudata_release(first)
library.gpudata_release(second)
library.gpucontext_deref(context)
