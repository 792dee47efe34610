"""Stands for a package of layers."""

import ctypes
import functools

from simulated import launch

BACKWARD_BLOCKS = 65


def kernel(microseconds, blocks=64):
    return ctypes.CFUNCTYPE(None)(functools.partial(launch, microseconds, blocks))


DENSE, NORM, LEAF = ((kernel(us), kernel(2 * us, BACKWARD_BLOCKS)) for us in (100, 10, 20))


class Dense:
    def forward(self, autograd):
        autograd.forward(*DENSE, False)


class Norm:
    def forward(self, autograd):
        autograd.forward(*NORM, False)


def accumulate(autograd):
    autograd.forward(*LEAF, True)
