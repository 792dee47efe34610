"""One of two ranks that reach NCCL without PyTorch. Each reduces 1,024 floats, twenty times."""

import ctypes
import os
import sys
import time
from pathlib import Path

RANK, STORE = int(os.environ["RANK"]), Path(os.environ["STORE"])
os.environ.update(NCCL_HOSTID=f"host{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


def through_ctypes():
    import cupy
    import nvidia.nccl

    nccl = ctypes.CDLL(f"{nvidia.nccl.__path__[0]}/lib/libnccl.so.2")
    values, unique, communicator = cupy.ones(1024, "float32"), UniqueId(), ctypes.c_void_p()
    if RANK == 0:
        nccl.ncclGetUniqueId(ctypes.byref(unique))
        STORE.with_suffix(".new").write_bytes(unique)
        STORE.with_suffix(".new").rename(STORE)
    while not STORE.exists():
        time.sleep(0.01)
    unique = UniqueId.from_buffer_copy(STORE.read_bytes())
    assert nccl.ncclCommInitRank(ctypes.byref(communicator), 2, unique, RANK) == 0
    address, float32, total = ctypes.c_void_p(values.data.ptr), 7, 0
    for _ in range(20):
        count = ctypes.c_size_t(1024)
        assert nccl.ncclAllReduce(address, address, count, float32, total, communicator, None) == 0
    assert values[0] == 2**20
    nccl.ncclCommDestroy(communicator)


def through_jax():
    import jax

    jax.distributed.initialize(f"127.0.0.1:{os.environ['PORT']}", 2, RANK, local_device_ids=[0])
    reduce = jax.pmap(lambda values: jax.lax.psum(values, "ranks"), "ranks")
    values = jax.numpy.ones((1, 1024))
    for _ in range(20):
        values = reduce(values)
    assert values[0, 0] == 2**20


globals()[sys.argv[1]]()
