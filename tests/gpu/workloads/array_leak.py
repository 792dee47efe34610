"""Leaks 200 arrays of 1 MiB through "numba", "cupy", or "cupy-unpooled"."""

import sys
import time

import numpy as np

history = []
if sys.argv[1] == "numba":
    np.row_stack = np.vstack
    from numba import cuda

    def make():
        return cuda.device_array(1 << 20, np.uint8)  # numba
else:
    import cupy

    if sys.argv[1] == "cupy-unpooled":
        cupy.cuda.set_allocator(None)

    def make():
        return cupy.zeros(1 << 20, np.uint8)  # cupy


for _ in range(200):
    history.append(make())
    time.sleep(0.002)
