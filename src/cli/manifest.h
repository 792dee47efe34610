// The file in which the processes of one `cutrace run` list their traces, whatever their names.
#pragma once

#include "base/buffer.h"
#include "base/settings/settings.h"

struct manifest {
    char path[PATH_MAX]; // A full one, or empty if there can be none.
    char *scratch;       // The folder that was made for it, unless the user named it.
    long earlier_size;
};

// Takes CUTRACE_MANIFEST's value, or makes a file if that is empty.
void manifest_open(struct manifest *manifest, const char *given);
// Appends this run's traces that still exist, as strings to free. False, after saying why, if the
// manifest cannot tell.
bool manifest_read(const struct manifest *manifest, struct buffer *paths);
void manifest_close(struct manifest *manifest);
