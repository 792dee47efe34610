// Names addresses from their modules' files. dladdr knows only exported functions, and most are
// not. Owned by one thread, which must be free to open files. Start with all zeros.
#pragma once

#include "base/arena/frames.h"
#include "base/buffer.h"
#include "base/map.h"

#include <elf.h>

struct symbols {
    struct buffer files;
    struct map positions; // By binary_id.
};

// False if the file has no function there, or is no longer the one that was loaded.
bool symbols_find(struct symbols *symbols, binary_id binary, uint64_t offset, char *name,
                  size_t capacity);
// Closes the files, which are kept open from one look-up to the next.
void symbols_rest(struct symbols *symbols);

// Looks through the contents of a PT_NOTE segment, and returns the id's size.
uint32_t notes_find_build_id(const uint8_t *notes, const Elf64_Phdr *segment,
                             uint8_t id[BUILD_ID_MAX]);
