#include "base/memory.h"

#include "base/os/pages.h"

#include <string.h>

struct mapping {
    size_t length;
    _Alignas(64) char block[];
};

static struct mapping *mapping_of(void *block)
{
    return (struct mapping *)((char *)block - offsetof(struct mapping, block));
}

void *memory_zeroed(size_t size)
{
    size_t length = sizeof(struct mapping) + size;
    struct mapping *mapping = pages_map_private(length, PROT_READ | PROT_WRITE);
    if (!mapping)
        return NULL;
    mapping->length = length;
    return mapping->block;
}

// Not mremap(), which the thread sanitizer cannot follow.
void *memory_resize(void *block, size_t size)
{
    void *resized = memory_zeroed(size);
    if (resized && block) {
        size_t old_size = mapping_of(block)->length - sizeof(struct mapping);
        memcpy(resized, block, old_size < size ? old_size : size);
        memory_free(block);
    }
    return resized;
}

void memory_free(void *block)
{
    if (block)
        pages_unmap(mapping_of(block), mapping_of(block)->length);
}
