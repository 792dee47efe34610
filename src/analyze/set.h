// One lasting copy of each value, so that equal values have equal pointers. All zeros is empty.
#pragma once

#include "base/buffer.h"
#include "base/map.h"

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

// These end the process if memory runs out. Callers bound what a trace can make them hold.
void *must_have(void *allocated);
void *must_push(struct buffer *buffer, size_t size);
void must_put(struct map *map, uint64_t key, uint64_t value);
