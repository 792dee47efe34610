"""Jobs on the stand-in for PyTorch's allocator. Each ends by printing the allocator's totals."""

import collections
import contextlib
import ctypes
import os
import random
import sys
import time

from simulated import cuda, launch

KIB, MIB = 1 << 10, 1 << 20
torch = ctypes.CDLL("libc10_cuda.so")
torch.tensor_sized.restype = ctypes.c_void_p
torch.tensor_sized.argtypes = torch.tensor_set_limit.argtypes = [ctypes.c_size_t]
torch.tensor_free.argtypes = [ctypes.c_void_p]
kept = []


class Tensor:
    """Its frame is the innermost of every stack, so the tests look at the next."""

    def __init__(self, size):
        self.start = torch.tensor_sized(size)
        if not self.start:
            raise MemoryError

    def __del__(self, free=torch.tensor_free):
        if self.start:
            free(self.start)


class Block:
    def __init__(self):
        self.weights = [Tensor(size) for size in (256 * KIB, 16 * KIB, KIB)]

    def forward(self, size, saved):
        for part in (size, 4 * size, 512, 16 * KIB):
            Tensor(part)
            saved.append(Tensor(part))  # activation
        launch(0)


class Model:
    def __init__(self, layers=16):
        self.blocks = [Block() for _ in range(layers)]
        self.hook = None

    def forward(self, size):
        saved = []
        for block in self.blocks:
            block.forward(size, saved)
        if self.hook:
            self.hook()
        return saved


def train(steps, hook=None, size=lambda: 256 * KIB):
    model = Model()
    model.hook = hook
    gradients = None
    for _ in range(steps):
        Tensor(8 * KIB)
        saved = model.forward(size())
        gradients = [Tensor(256 * KIB) for _ in model.blocks]
        del saved
        launch(0, blocks=8)
    kept.append((model, gradients))


def healthy():
    train(500)


def healthy_for_long():
    train(3000)


def varying():
    draws = random.Random(1)
    train(500, size=lambda: draws.randrange(64, 512) * KIB)


def replaces():
    recent = collections.deque((Tensor(4 * KIB) for _ in range(600)), maxlen=600)
    train(500, lambda: recent.append(Tensor(4 * KIB)))
    kept.append(recent)


def leaks():
    train(500, lambda: kept.append(Tensor(int(sys.argv[2]))))  # leak


def leaks_late():
    train(400)
    train(600, lambda: kept.append(Tensor(16 * KIB)))  # late leak


def leaks_until_told():
    os.set_blocking(0, False)
    model = Model()
    while sys.stdin.buffer.read(1) is None:
        model.forward(256 * KIB)
        kept.append(Tensor(2 * KIB))  # endless leak
        time.sleep(0.002)


def keeps_gradients():
    autograd, function = ctypes.CDLL(sys.argv[2]), ctypes.CFUNCTYPE(None)
    kernel = function(lambda: launch(0))
    for _ in range(300):
        autograd.forward(kernel, torch.tensor_new, 0)  # forward
        autograd.backward()  # backward


def lengthens():
    kept.append(None)
    steps = iter(range(1, 999))
    train(500, lambda: kept.__setitem__(0, Tensor(next(steps) * 8 * KIB)))  # longer


def generates():
    model = Model()
    cache = [None] * 32
    for token in range(1, 500):
        for position in range(len(cache)):
            cache[position] = Tensor(token * 4 * KIB)
        model.forward(8 * KIB)


def generates_and_copies():
    """Its cache has most blocks late, as any may seem to when only some are followed."""
    model, cache = Model(), {}
    for token in range(1, 500):
        for position in range(4 if token < 400 else 5):
            cache[position] = Tensor(token * 4 * KIB)
        model.forward(8 * KIB)


def leaks_among_others_and_cleans_up():
    draws, history = random.Random(1), []

    def hook():
        tensors = [Tensor(draws.randrange(8, 64) * KIB) for _ in range(20)]  # among others
        history.append(tensors[0])

    train(800, hook)


def dies_of_growth():
    kept.append(Tensor(700 * MIB))  # ballast
    train(10**6, lambda: kept.append(Tensor(MIB)))  # fatal leak


def dies_of_small_growth():
    """What it leaks is under a fiftieth of the device."""
    free = ctypes.c_size_t()
    train(2)
    kept.clear()
    cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
    kept.append(Tensor(free.value - 12 * MIB))
    train(10**6, lambda: kept.append(Tensor(8 * KIB)))  # small leak


def dies_in_first_step():
    Model(80).forward(4 * MIB)


def dies_of_long_batch():
    sizes = iter([256 * KIB] * 200 + [16 * MIB])
    train(201, size=lambda: next(sizes))


def fragments():
    if sys.argv[2] == "limited":
        torch.tensor_set_limit(400 * MIB)
    size = (240 if sys.argv[2] == "limited" else 600) * MIB
    Tensor(size)
    kept.extend(Tensor(2 * MIB) for _ in range(16))  # pins
    Tensor(size)  # too large


def meets_limit():
    torch.tensor_set_limit(100 * MIB)
    kept.append(Tensor(80 * MIB))
    Tensor(80 * MIB)  # over the limit


def shares_device():
    cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(900 * MIB))
    Tensor(200 * MIB)  # no room left


def starves_library():
    Tensor(900 * MIB)
    kept.append(Tensor(KIB))
    cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(200 * MIB))  # refused


def searches():
    for size in (64, 32, 16):
        with contextlib.suppress(MemoryError):
            Model().forward(size * MIB)
    train(100)


def empties_cache():
    Tensor(600 * MIB)
    Tensor(700 * MIB)
    train(20)


def is_unknown():
    kept.append(Tensor(MIB))
    torch.tensor_spoil_totals()
    train(20)


with contextlib.suppress(MemoryError):
    globals()[sys.argv[1]]()
totals = (ctypes.c_size_t * 3)()
torch.tensor_totals(totals)
print(*totals)
