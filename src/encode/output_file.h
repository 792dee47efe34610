// The trace's file, or with a cap on its size, its numbered segments. Owned by one thread, whose
// descriptors nobody else can close.
#pragma once

#include "base/buffer.h"
#include "base/settings/settings.h"

#include <stdatomic.h>
#include <sys/types.h>

// What someone else did to the file.
enum file_loss {
    LOSS_NONE,
    LOSS_BY_REMOVAL,
    LOSS_OF_ALL_BYTES,
    LOSS_OF_LAST_BYTES
};

struct output_file {
    char path[PATH_MAX]; // Gains a suffix at creation if the name is taken.
    const char *manifest;
    int manifest_error;
    char *first_file; // Where to tell its name, or NULL.
    int fd;
    enum file_loss loss; // Once it is set, nothing is written until the next segment.
    bool is_named;
    bool is_created;
    dev_t device;
    ino_t inode;
    uint64_t size;
    bool is_stream; // `fd` was given, and is only appended to.

    uint64_t cap; // Zero for none.
    uint64_t run_id;
    uint32_t segment, oldest_segment;
    uint32_t needed_segment; // It and later ones are never removed.
    struct buffer older_sizes;
    bool is_over_cap;

    _Atomic bool is_waiting; // On the disk.
};

void output_file_init(struct output_file *file, const char *path, const struct settings *settings,
                      uint64_t run_id);
// Goes on with a file that another process began, at this size. Returns 0 or an errno value.
int output_file_resume(struct output_file *file, const char *path, uint64_t size, uint32_t segment,
                       uint32_t oldest_segment);
// The next write starts this segment.
void output_file_rotate(struct output_file *file, uint32_t segment);
// Zero if it is not named like a segment.
uint32_t segment_number(const char *path);
// The name of another segment of the same trace. False if `path` is not named like one.
bool segment_path(const char *path, uint32_t segment, char other[PATH_MAX]);

bool output_file_is_lost(struct output_file *file);
// Removes what it wrote from `bytes`. Returns 0 or an errno value.
int output_file_write(struct output_file *file, struct buffer *bytes);
void output_file_overwrite(struct output_file *file, off_t offset, uint64_t value);
// A later write opens the file again.
void output_file_close(struct output_file *file);
