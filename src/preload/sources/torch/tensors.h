// The blocks inside PyTorch's cache. Its allocator reports each one while it holds its own lock.
#pragma once

#include "preload/sources/source.h"

// These are steps, whose words are the arguments of PyTorch's function.
// (address, size or minus it, allocated, reserved, device)
void tensors_after_report(struct observed_call *observed);
// (size, allocated, reserved, device)
void tensors_after_lack(struct observed_call *observed);

// c10::Device is a byte for the type and a byte for the index.
static inline bool tensors_is_on_gpu(uint64_t device)
{
    const uint8_t cuda = 1;
    return (uint8_t)device == cuda;
}
