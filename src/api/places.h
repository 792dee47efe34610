// Reads the integers that the table says a call holds. Any thread may use it.
#pragma once

#include "api/api.h"
#include "base/os/peek.h"

#include <string.h>

struct finished_call {
    const struct api_function *function;
    const uint64_t *words;
    bool succeeded;
};

// An argument narrower than its register or stack slot has garbage above it.
static inline uint64_t load_integer(const void *bytes, size_t size)
{
    uint64_t value = 0;
    if (size == 8)
        memcpy(&value, bytes, 8);
    else if (size == 4)
        memcpy(&value, bytes, 4);
    else
        memcpy(&value, bytes, size == 2 ? 2 : 1);
    return value;
}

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
