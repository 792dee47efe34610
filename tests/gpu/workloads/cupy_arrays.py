import cupy

shift = cupy.RawKernel(
    'extern "C" __global__ void shift(float *x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }',
    "shift",
)
values = cupy.arange(4096, dtype=cupy.float32)
for _ in range(7):
    shift((16,), (256,), (values,))  # launch
matrix = values.reshape(64, 64) / 4096
print(float((matrix @ matrix).sum()).hex(), float(cupy.sort(-values)[0]))
print(float(abs(cupy.fft.fft(values)).max()).hex())
cupy.cuda.Device().synchronize()
