// The hooks on the functions through which PyTorch's caching allocator reports its blocks.
#pragma once

// After a dlclose.
void torch_forget_functions(void);
