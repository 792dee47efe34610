// Allocation for the reading side, where running out of memory abandons the whole task. Callers
// bound what a trace can make them hold.
#pragma once

#include "base/buffer.h"
#include "base/map.h"

#include <stdlib.h>

// Runs a task on this thread. False if memory ran out, and what the task held is then lost. The
// functions below abort outside it.
bool heap_guard(void (*task)(void *context), void *context);

_Noreturn void out_of_memory(void);

static inline void *must_have(void *allocated)
{
    if (UNLIKELY(!allocated))
        out_of_memory();
    return allocated;
}

static inline void *must_push(struct buffer *buffer, size_t size)
{
    return must_have(buffer_push(buffer, size));
}

#define MUST_PUSH(buffer, type) ((type *)must_push(buffer, sizeof(type)))

static inline void must_put(struct map *map, uint64_t key, uint64_t value)
{
    if (UNLIKELY(!map_put(map, key, value)))
        out_of_memory();
}

// The element of an array that has this key. A new one is all zeros.
static inline void *must_row(struct buffer *rows, struct map *positions, uint64_t key, size_t size)
{
    uint64_t position = map_get(positions, key);
    if (position)
        return rows->data + (position - 1) * size;
    must_put(positions, key, rows->size / size + 1);
    return must_push(rows, size);
}

// Like asprintf.
char *must_format(const char *format, ...) PRINTF_LIKE(1);
