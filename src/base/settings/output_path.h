// Turns CUTRACE_OUTPUT into this process's file name.
#pragma once

#include "base/common.h"

#include <limits.h>

#define TRACE_EXTENSION ".pftrace"
#define DEFAULT_OUTPUT "cutrace-%h-%p" TRACE_EXTENSION

bool output_pattern_is_valid(const char *pattern);

// Puts `folder` before a relative path. Returns 0 or an errno value.
int path_anchor(char path[PATH_MAX], const char *folder);
// An empty pattern is the default, and a relative one starts at `folder`. This reads the
// environment, so call it on one of the program's own threads. Returns 0 or an errno value.
int output_path_expand(const char *pattern, const char *folder, char path[PATH_MAX]);
// Makes a folder into a file in it, and adds the extension. This touches the file system, which may
// hang.
int output_path_settle(char path[PATH_MAX]);
