#include "base/memory.h"

#include <sys/mman.h>

struct mapping {
    size_t length;
    _Alignas(64) char block[];
};

static struct mapping *mapping_of(void *block)
{
    return (struct mapping *)((char *)block - offsetof(struct mapping, block));
}

static void *block_of(struct mapping *mapping, size_t length)
{
    if (mapping == MAP_FAILED)
        return NULL;
    mapping->length = length;
    return mapping->block;
}

void *memory_zeroed(size_t size)
{
    size_t length = sizeof(struct mapping) + size;
    return block_of(mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                    length);
}

void *memory_resize(void *block, size_t size)
{
    if (!block)
        return memory_zeroed(size);
    struct mapping *old = mapping_of(block);
    size_t length = sizeof(struct mapping) + size;
    return block_of(mremap(old, old->length, length, MREMAP_MAYMOVE), length);
}

void memory_free(void *block)
{
    if (block)
        munmap(mapping_of(block), mapping_of(block)->length);
}
