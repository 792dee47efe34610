// A growing run of bytes, for one thread at a time. All zeros is an empty buffer.
// Running out of memory sets `failed` for good, so callers check once, after many appends.
#pragma once

#include "base/common.h"

#include <stdlib.h>

#include <string.h>

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);
// Appends text with a terminator after it, which `size` does not count.
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_consume(struct buffer *buffer, size_t size);

// Room for `extra` bytes at the end, or NULL. The caller adds what it used to `size`.
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (UNLIKELY(buffer->capacity - buffer->size <= extra) && !buffer_grow(buffer, extra))
        return NULL;
    return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    uint8_t *end = size ? buffer_reserve(buffer, size) : NULL;
    if (end) {
        memcpy(end, bytes, size);
        buffer->size += size;
    }
}

// For a buffer used as an array: a new, zeroed element, or NULL. Older elements may move.
static inline void *buffer_push(struct buffer *buffer, size_t size)
{
    uint8_t *end = buffer_reserve(buffer, size);
    if (!end)
        return NULL;
    buffer->size += size;
    return memset(end, 0, size);
}

// Moves the last element to `out`, or leaves that alone if there is none.
static inline void buffer_pop(struct buffer *buffer, void *out, size_t size)
{
    if (buffer->size)
        memcpy(out, buffer->data + (buffer->size -= size), size);
}

#define BUFFER_ITEMS(buffer, type) ((type *)(void *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))
// The buffer must not grow meanwhile.
#define BUFFER_FOR_EACH(type, name, buffer)                                                        \
    for (type *name = BUFFER_ITEMS(buffer, type);                                                  \
         name && name < BUFFER_ITEMS(buffer, type) + BUFFER_COUNT(buffer, type); name++)

static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static inline void buffer_sort(struct buffer *buffer, size_t size,
                               int (*compare)(const void *, const void *))
{
    if (buffer->size)
        qsort(buffer->data, buffer->size / size, size, compare);
}

#define BUFFER_SORT(buffer, type, compare) buffer_sort(buffer, sizeof(type), compare)
