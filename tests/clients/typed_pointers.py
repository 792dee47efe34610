"""Passes a `void *` of each shape to the echo driver, which leaves them as they are."""

import ctypes
import mmap
import struct
from ctypes import addressof, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
forbidden = mmap.mmap(-1, 4096)
GUARD = c_void_p(addressof(ctypes.c_char.from_buffer(forbidden)))
assert ctypes.CDLL(None).mprotect(GUARD, 4096, 0) == 0
out, devices, fabric = byref(c_void_p()), (c_int * 4)(1, 0, -2, 99), bytes(range(64))
pair = (c_void_p * 2)(addressof(devices), addressof(devices))

cuda.cuMemPoolSetAttribute(0, 4, byref(c_uint64(1 << 40)))
cuda.cuMemPoolGetAttribute(0, 10, byref(c_int(9)))
cuda.cuMemRangeGetAttribute(devices, 12, 3, 0, 0)
cuda.cuMemRangeGetAttributes(pair, (c_size_t * 2)(4, 8), (c_int * 2)(5, 3), 2, 0, 0)
cuda.cuPointerGetAttribute((c_uint64 * 2)(3, 4), 5, 0)
cuda.cuPointerSetAttribute(byref(ctypes.c_bool(True)), 6, 0)
cuda.cuPointerGetAttributes(2, (c_int * 2)(777, 2), (c_void_p * 2)(GUARD, addressof(devices)), 0)
cuda.cuDeviceGetGraphMemAttribute(0, 777, GUARD)
cuda.cuDeviceSetGraphMemAttribute(0, 1, GUARD)
cuda.cuMemExportToShareableHandle(byref(c_int(17)), 0, 1, 0)
cuda.cuMemPoolExportToShareableHandle(fabric, 0, 8, 0)
cuda.cuMemImportFromShareableHandle(out, 17, 1)
cuda.cuMemPoolImportFromShareableHandle(out, fabric, 8, 0)
cuda.cuCoredumpSetAttribute(5, b"core.%p and more", byref(c_size_t(7)))
cuda.cuCoredumpGetAttribute(5, None, byref(c_size_t(7)))
cuda.cuCoredumpGetAttributeGlobal(7, byref(c_int(3)), byref(c_size_t(4)))

log, names = ctypes.create_string_buffer(b"fine, and stale"), (c_char_p * 3)(b"a", b"b", b"c")
(time,) = struct.unpack("I", struct.pack("f", 1.5))
jit = [(0, 16), (2, time), (3, addressof(log)), (4, 4), (5, GUARD.value), (6, 9), (9, 90)]
jit += [(17, addressof(names)), (19, 2), (777, GUARD.value), (0, 32)]
options, values = zip(*jit, strict=True)
cuda.cuModuleLoadDataEx(out, 0, 11, (c_int * 11)(*options), (c_void_p * 11)(*values))
table = (c_uint64 * 4)(16, 1, 32, 2)
cuda.cuLibraryLoadData(
    out, 0, None, None, 0, (c_int * 2)(0, 1), (c_void_p * 2)(addressof(table), 1), 2
)
