// Reads memory of this process that another thread may free at any moment. A bad address makes a
// read fail, and nothing worse. It goes through /proc, since some sandboxes kill a process for
// process_vm_readv. Only for a thread with a descriptor table of its own.
#pragma once

#include "base/common.h"

struct copier {
    int fd;
    size_t used; // Set it to zero to give up all copies.
    _Alignas(8) uint8_t room[160 * KIB];
};

// False where /proc is missing or closed to the process.
bool copier_open(struct copier *copier);
bool copier_read(const struct copier *copier, uint64_t address, void *out, size_t size);
// Zero if it cannot be read.
uint64_t copier_word(const struct copier *copier, uint64_t address);
// An aligned copy, or NULL.
const uint8_t *copier_take(struct copier *copier, uint64_t address, size_t size);
