// All the memory that the library maps. It is listed, so that it can be told from the program's,
// and mlockall(MCL_FUTURE) neither fills it in nor charges for it. Any thread may call these.
#pragma once

#include "base/common.h"

#include <sys/mman.h>

// As mmap(), but NULL on failure.
void *pages_map(size_t size, int protection, int flags, int fd);
void pages_unmap(void *start, size_t size);

static inline void *pages_map_private(size_t size, int protection)
{
    return pages_map(size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

// The list has gaps, which read as empty spans. A mapping that finds it full stays unlisted.
enum {
    PAGES_LISTED = 1024
};

struct address_span {
    uintptr_t start, end;
};

struct address_span pages_listed_at(size_t position);
