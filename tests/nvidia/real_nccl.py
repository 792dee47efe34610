"""Calls a real NCCL with no GPU. It describes each operation to NVTX before it refuses it."""

import ctypes
import sys

ctypes.CDLL("libcuda.so.1").cuInit(0)
nccl = ctypes.CDLL(sys.argv[1])
# NCCL reads its id from this, and then finds that it is no communicator.
communicator = ctypes.create_string_buffer(b"\7" * (1 << 22))
count, float32, total, peer = ctypes.c_size_t(100), 7, 0, 3
print(nccl.ncclAllReduce(None, None, count, float32, total, communicator, None))
print(nccl.ncclAllGather(None, None, count, float32, communicator, None))
print(nccl.ncclReduceScatter(None, None, count, float32, total, communicator, None))
print(nccl.ncclBroadcast(None, None, count, float32, peer, communicator, None))
print(nccl.ncclReduce(None, None, count, float32, total, peer, communicator, None))
nccl.ncclGroupStart()
print(nccl.ncclSend(None, count, float32, peer, communicator, None))
print(nccl.ncclRecv(None, count, float32, peer, communicator, None))
nccl.ncclGroupEnd()
