"""Loads a library built from helper.cu, with local scope. Usage: helper_user.py LIBRARY"""

import ctypes
import sys

helper = ctypes.CDLL(sys.argv[1], ctypes.RTLD_LOCAL)
multiprocessors = ctypes.c_int()
if helper.describe(ctypes.byref(multiprocessors)):
    sys.exit(3)
print(multiprocessors)
for kind, compute in ((ctypes.c_float, "compute_floats"), (ctypes.c_int, "compute_integers")):
    values = (kind * 128)(*range(128))
    assert getattr(helper, compute)(values) == 0
    print(values[:4])
for bits, is_float in ((8, False), (16, False), (16, True), (32, True)):
    for is_layered in (False, True):
        sent = bytes(range(64)) * bits
        back = ctypes.create_string_buffer(len(sent))
        assert helper.through_array(sent, back, bits, is_float, is_layered) == 0
        assert back.raw == sent
assert helper.leak(ctypes.c_size_t(1001)) == 0
assert helper.leak_in_own_context(ctypes.c_size_t(2002)) == 0
assert helper.reset() == 0
assert helper.leak(ctypes.c_size_t(3003)) == 0
