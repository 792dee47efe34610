"""Trains two layers on the autograd of autograd.c, whose path is the first argument."""

import ctypes
import sys

from layers import Dense, Norm, accumulate

autograd = ctypes.CDLL(sys.argv[1])
dense, norm = Dense(), Norm()
for _ in range(int(sys.argv[2])):
    accumulate(autograd)
    dense.forward(autograd)  # first
    norm.forward(autograd)  # norm
    dense.forward(autograd)  # second
    autograd.backward()  # backward
