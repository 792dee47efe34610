// The size and direction of a copy or a fill.
#pragma once

#include "api/places.h"

#define UNKNOWN_BYTES UINT64_MAX

struct copy_summary {
    uint64_t bytes;
    uint32_t source; // An enum api_memory, if the call was valid.
    uint32_t target;
};

// Whether its summary follows pointers, and so has to be made as the call returns.
bool copy_is_behind_pointers(const struct api_copy *copy);
// For a call that succeeded.
struct copy_summary copy_summarise(const struct finished_call *call);
