#include "base/memory.h"

#include <stdlib.h>

void *memory_zeroed(size_t size)
{
    return calloc(1, size);
}

void *memory_resize(void *block, size_t size)
{
    return realloc(block, size);
}

void memory_free(void *block)
{
    free(block);
}
