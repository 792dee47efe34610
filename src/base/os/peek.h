// Tells whether memory that the program pointed to can be read. Any thread may call; keeps errno.
#pragma once

#include "base/common.h"

// No platform has smaller pages.
enum {
    PEEK_PAGE = 4096
};

bool peek_pages_are_readable(uintptr_t first, uintptr_t last);

// Whether peek_is_readable() would say yes, with no system call, for a vouched-for address.
static inline bool peek_needs_no_probe(uint64_t address, size_t size)
{
    return address >= PEEK_PAGE && address % PEEK_PAGE + size <= PEEK_PAGE;
}

// The driver has read the first byte of a successful call's pointee, which vouches for that page.
// Only other pages cost a system call.
static inline bool peek_is_readable(uint64_t address, size_t size, bool is_vouched_for)
{
    if (address < PEEK_PAGE || address + size < address)
        return false;
    uintptr_t first = address / PEEK_PAGE + is_vouched_for;
    uintptr_t last = (address + size - 1) / PEEK_PAGE;
    return first > last || peek_pages_are_readable(first, last);
}
