// Reads traces and digests into one summary, with a process on each core.
#pragma once

#include "analysis/summary/summary.h"

// Returns the exit status. The summary is not sorted. `debug_folders` may be NULL.
int summarise(struct summary *summary, char **paths, int count, const struct buffer *debug_folders);
