// Allocation for code that both programs share. The CLI links memory_heap.c. The library links
// memory_pages.c, so that it never enters the traced program's malloc. Any thread may call these.
#pragma once

#include <stddef.h>

// Both return NULL on failure, and memory_resize then leaves the old block alone.
void *memory_zeroed(size_t size);
void *memory_resize(void *block, size_t size);
void memory_free(void *block);
