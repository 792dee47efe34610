#include "base/memory.h"

#include "base/os/pages.h"

#include <stdatomic.h>
#include <string.h>

// A mapping takes four system calls and a fault, and some of the program's calls need a few blocks
// each time. So small ones are kept for the next need, in lengths that double.
enum {
    LEAST_LENGTH = 4096,
    SPARE_LENGTHS = 5,
    SPARES_OF_A_LENGTH = 4
};

struct mapping {
    size_t size, length;
    _Alignas(64) char block[];
};

static _Atomic(struct mapping *) spares[SPARE_LENGTHS][SPARES_OF_A_LENGTH];

static struct mapping *mapping_of(void *block)
{
    return (struct mapping *)((char *)block - offsetof(struct mapping, block));
}

// SPARE_LENGTHS if it is too long to keep.
static size_t row_for(size_t length)
{
    size_t row = 0;
    while (row < SPARE_LENGTHS && length > (size_t)LEAST_LENGTH << row)
        row++;
    return row;
}

void *memory_zeroed(size_t size)
{
    size_t length = sizeof(struct mapping) + size, row = row_for(length);
    struct mapping *mapping = NULL;
    if (row < SPARE_LENGTHS) {
        length = (size_t)LEAST_LENGTH << row;
        for (size_t i = 0; i < SPARES_OF_A_LENGTH && !mapping; i++)
            mapping = atomic_exchange(&spares[row][i], NULL);
    }
    if (mapping)
        memset(mapping->block, 0, size);
    else if (!(mapping = pages_map_private(length, PROT_READ | PROT_WRITE)))
        return NULL;
    mapping->size = size;
    mapping->length = length;
    return mapping->block;
}

// Not mremap(), which the thread sanitizer cannot follow.
void *memory_resize(void *block, size_t size)
{
    void *resized = memory_zeroed(size);
    if (resized && block) {
        memcpy(resized, block, min_u64(mapping_of(block)->size, size));
        memory_free(block);
    }
    return resized;
}

void memory_free(void *block)
{
    if (!block)
        return;
    struct mapping *mapping = mapping_of(block);
    size_t row = row_for(mapping->length);
    for (size_t i = 0; row < SPARE_LENGTHS && i < SPARES_OF_A_LENGTH && mapping; i++)
        mapping = atomic_exchange(&spares[row][i], mapping);
    if (mapping)
        pages_unmap(mapping, mapping->length);
}
