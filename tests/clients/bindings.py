"""Uses NVIDIA's cuda.bindings. With an argument, it also uses what only a real driver has."""

import contextlib
import ctypes
import os
import struct
import sys
from pathlib import Path

from cuda.bindings import driver as cu

PTX = Path(__file__).with_name("kernels.ptx").read_bytes() + b"\0"


def ok(answer):
    assert answer[0] == cu.CUresult.CUDA_SUCCESS, answer
    return answer[-1]


def launch_both_ways():
    kernel = ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(PTX)), b"mixed"))
    memory = int(ok(cu.cuMemAlloc(4096)))  # allocates
    packed = ctypes.create_string_buffer(struct.pack("IQQQQ", 5, memory + 16, 1, memory, 2), 40)
    start, size = ctypes.addressof(packed), ctypes.c_size_t(40)
    pointers = (ctypes.c_void_p * 3)(start, start + 8, start + 16)
    extra = (ctypes.c_void_p * 5)(1, start, 2, ctypes.addressof(size), 0)
    ok(cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, ctypes.addressof(pointers), 0))
    ok(cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, ctypes.addressof(extra)))
    print(ok(cu.cuCtxSynchronize()))
    return memory


def ask_attributes(memory):
    pool, of_pool = ok(cu.cuDeviceGetDefaultMemPool(0)), cu.CUmemPool_attribute
    threshold = of_pool.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    ok(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(1 << 33)))
    print(ok(cu.cuMemPoolGetAttribute(pool, of_pool.CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC)))
    names = ("MEMORY_TYPE", "RANGE_SIZE", "IS_MANAGED")
    wanted = [getattr(cu.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]
    print(ok(cu.cuPointerGetAttributes(3, wanted, memory)))
    managed, of_range = ok(cu.cuMemAllocManaged(4096, 1)), cu.CUmem_range_attribute
    accessed_by = of_range.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY
    print(ok(cu.cuMemRangeGetAttribute(8, accessed_by, managed, 4096)))
    wanted = [of_range.CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, accessed_by]
    print(ok(cu.cuMemRangeGetAttributes([4, 12], wanted, 2, managed, 4096)))
    used = cu.CUgraphMem_attribute.CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT
    print(ok(cu.cuDeviceGetGraphMemAttribute(0, used)))
    ok(cu.cuCoredumpGetAttribute(cu.CUcoredumpSettings.CU_COREDUMP_FILE))
    print(ok(cu.cuCoredumpGetAttribute(cu.CUcoredumpSettings.CU_COREDUMP_ENABLE_ON_EXCEPTION)))


def compile_with_options():
    log = bytearray(2000)
    names = ("ERROR_LOG_BUFFER", "ERROR_LOG_BUFFER_SIZE_BYTES", "WALL_TIME", "MAX_REGISTERS")
    options = [getattr(cu.CUjit_option, f"CU_JIT_{name}") for name in names]
    broken = PTX.replace(b"add.u32", b"nonsense")
    print(cu.cuModuleLoadDataEx(broken, 4, options, [log, len(log), 0.0, 32])[0])
    preserved = cu.CUlibraryOption.CU_LIBRARY_BINARY_IS_PRESERVED
    library = ok(cu.cuLibraryLoadData(PTX, options[3:], [32], 1, [preserved], [1], 1))
    values = ((ok(cu.cuMemAlloc(32)),), (None,))
    kernel = ok(cu.cuLibraryGetKernel(library, b"add_one"))
    ok(cu.cuLaunchKernel(kernel, 1, 1, 1, 8, 1, 1, 0, 0, values, 0))


def share_by_descriptor():
    kind = cu.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
    properties = cu.CUmemAllocationProp()
    properties.type = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.requestedHandleTypes = kind
    physical = ok(cu.cuMemCreate(2 << 20, properties, 0))
    descriptor = int(ok(cu.cuMemExportToShareableHandle(physical, kind, 0)))
    with contextlib.closing(os.fdopen(descriptor, "rb")):
        ok(cu.cuMemImportFromShareableHandle(descriptor, kind))


ok(cu.cuInit(0))
ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
allocation = launch_both_ways()
if sys.argv[1:]:
    ask_attributes(allocation)
    compile_with_options()
    share_by_descriptor()
