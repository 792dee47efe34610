// The trace file. Owned by the writer thread.
#pragma once

#include "base/buffer.h"

#include <limits.h>
#include <sys/types.h>

struct output_file {
    char path[PATH_MAX]; // Gains a suffix at creation if the name is taken.
    const char *manifest;
    int fd;
    bool has_own_table;
    bool is_created;
    dev_t device;
    ino_t inode;
    off_t size;
};

void output_file_init(struct output_file *file, const char *path, const char *manifest);

// Gives the calling thread an empty descriptor table of its own, so that the program can neither
// see nor close the file. Where the kernel refuses, the file gets a high descriptor in the shared
// table instead, which is checked before each use.
bool output_file_leave_descriptor_table(struct output_file *file);

// Removes what it wrote from `bytes`. Returns 0 or an errno value.
int output_file_write(struct output_file *file, struct buffer *bytes);
void output_file_overwrite(struct output_file *file, off_t offset, uint64_t value);
// A later write opens the file again.
void output_file_close(struct output_file *file);
