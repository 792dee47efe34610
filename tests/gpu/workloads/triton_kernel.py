import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(pointer, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(pointer + offsets, tl.load(pointer + offsets) * factor)


values = torch.arange(4096, dtype=torch.float32, device="cuda")
for _ in range(9):
    scale_kernel[(16,)](values, 1.5, BLOCK=256)  # launch
print(values.sum().item().hex())
