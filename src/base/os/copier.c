#include "base/os/copier.h"

#include "base/os/peek.h"

#include <fcntl.h>
#include <unistd.h>

bool copier_open(struct copier *copier)
{
    copier->fd = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    return copier->fd >= 0;
}

bool copier_read(const struct copier *copier, uint64_t address, void *out, size_t size)
{
    return address >= PEEK_PAGE && address < INT64_MAX &&
           pread(copier->fd, out, size, (off_t)address) == (ssize_t)size;
}

uint64_t copier_word(const struct copier *copier, uint64_t address)
{
    uint64_t word;
    return copier_read(copier, address, &word, sizeof word) ? word : 0;
}

const uint8_t *copier_take(struct copier *copier, uint64_t address, size_t size)
{
    uint8_t *copy = copier->room + copier->used;
    if (size > sizeof copier->room - copier->used || !copier_read(copier, address, copy, size))
        return NULL;
    copier->used += round_up(size, 8);
    return copy;
}
