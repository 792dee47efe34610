// Copies what a call's pointer arguments point to, on the calling thread, after the call.
// Before it, nothing would show that a pointer is good.
#pragma once

#include "pool/record.h"

// The most that pointees_copy() writes for this function.
size_t pointees_max_size(const struct api_function *function);
// A bit for each parameter that has a pointee, which the two below take.
uint16_t pointees_find(const struct api_function *function);
// Fills an end record's payload, sets its flags, and returns the payload's size.
size_t pointees_copy(const struct finished_call *call, unsigned params, struct record *record);

static ALWAYS_INLINE void pointees_prefetch(const struct api_function *function, unsigned params)
{
    for (; params; params &= params - 1)
        __builtin_prefetch(&function->params[__builtin_ctz(params)]);
}

void pointees_copy_text(uint64_t address, size_t limit, bool is_vouched_for, struct pointee *out);

// Many functions have no pointee but a number that they put behind their first argument. This is
// its size, or zero for any other function.
uint8_t pointees_lone_output_size(const struct api_function *function);

// What pointees_copy() would do for such a call that succeeded, without a look at the table.
static ALWAYS_INLINE size_t pointees_copy_lone_output(uint64_t address, uint8_t size,
                                                      struct record *record)
{
    struct pointee *pointee = (struct pointee *)record->payload;
    *pointee = (struct pointee){.size = size};
    uint64_t value = load_integer(as_pointer(address), size == 8 ? 8 : 4);
    memcpy(pointee->bytes, &value, sizeof value);
    return sizeof *pointee + sizeof value;
}
