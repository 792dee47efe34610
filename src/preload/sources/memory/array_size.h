// The bytes of an array's elements. The driver adds padding, and does not say how much.
#pragma once

#include "base/common.h"

struct array_shape {
    uint64_t extent[3];
    uint32_t format;
    uint32_t channels;
    uint32_t flags;
    uint32_t levels;
};

uint64_t array_size(struct array_shape shape);
