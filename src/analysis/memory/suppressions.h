// Files of patterns for leaks and errors that are known and accepted. Start with all zeros.
#pragma once

#include "analysis/memory/leaks.h"

struct suppression {
    char *line; // As it is shown: the prefix, a colon and the pattern.
    char *pattern;
    unsigned targets;
    uint64_t matches;
};

struct suppressions {
    struct buffer rules;
};

// Names every bad line on stderr. False if there was one, or if the file cannot be read.
bool suppressions_load(struct suppressions *suppressions, const char *path);
// Sets `suppressed_by` in the rows, the growth and the errors.
void suppressions_apply(struct suppressions *suppressions, struct leaks *leaks);
void suppressions_free(struct suppressions *suppressions);
