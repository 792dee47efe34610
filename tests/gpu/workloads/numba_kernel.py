import numpy as np

# numba-cuda still asks for this alias, which NumPy 2.5 removed.
np.row_stack = np.vstack

from numba import cuda  # noqa: E402


@cuda.jit
def increment(values):
    values[cuda.grid(1)] += 1


stream = cuda.stream()
values = cuda.to_device(np.arange(1024, dtype=np.float32), stream=stream)
for _ in range(11):
    increment[8, 128, stream](values)  # launch
stream.synchronize()
print(values.copy_to_host().sum())
