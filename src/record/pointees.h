// Copies what a call's pointer arguments point to, on the calling thread, after the call.
// Before it, nothing would show that a pointer is good.
#pragma once

#include "base/peek.h"
#include "rings/record.h"

struct finished_call {
    const struct api_function *function;
    const uint64_t *words;
    bool succeeded;
};

// The most that pointees_copy() writes for this function.
size_t pointees_max_size(const struct api_function *function);
// A bit for each parameter that has a pointee, which the two below take.
uint16_t pointees_find(const struct api_function *function);
// Fills an end record's payload, sets its flags, and returns the payload's size.
size_t pointees_copy(const struct finished_call *call, unsigned params, struct record *record);

static ALWAYS_INLINE void pointees_prefetch(const struct api_function *function, unsigned params)
{
    __builtin_prefetch(function->copy);
    for (; params; params &= params - 1)
        __builtin_prefetch(&function->params[__builtin_ctz(params)]);
}

void pointees_copy_text(uint64_t address, size_t limit, bool is_vouched_for, struct pointee *out);

// For a copy or a fill that succeeded.
struct copy_summary pointees_summarise_copy(const struct finished_call *call);

// `fallback` if the function has no such place, or it cannot be read.
static ALWAYS_INLINE uint64_t place_read(const struct finished_call *call, struct api_place place,
                                         uint64_t fallback)
{
    if (!place.size)
        return fallback;
    const uint64_t *word = &call->words[place.param];
    if (!place.behind)
        return load_integer(word, place.size);
    if (!peek_is_readable(*word, (size_t)place.offset + place.size, call->succeeded))
        return fallback;
    return load_integer(as_pointer(*word + place.offset), place.size);
}
