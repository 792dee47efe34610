// One lasting copy of each value, so that equal values have equal pointers. All zeros is empty.
#pragma once

#include "support/heap.h"

struct set {
    struct map members; // By hash.
    size_t bytes;
};

// The first `key_size` bytes decide whether two are equal. A zero follows the copy.
const void *set_add(struct set *set, const void *value, size_t size, size_t key_size);
void set_free(struct set *set);

static inline const char *set_add_text(struct set *set, const void *text, size_t length)
{
    length = length ? strnlen(text, length) : 0;
    return set_add(set, length ? text : "", length, length);
}
