// Files, lines and inlined functions, from a binary's debug information through libdw.
#pragma once

#include "support/set.h"

// Its texts come from a set, so two that are equal are equal as bytes.
struct binary_file {
    const char *path;
    const char *build_id; // In hexadecimal, or empty.
    uint64_t size;
    uint64_t modified_ns;
};

enum binary_state {
    BINARY_UNTRIED,
    BINARY_FOUND,
    BINARY_IS_MISSING,
    BINARY_HAS_CHANGED
};

struct debug_binary {
    const struct binary_file *file;
    enum binary_state state;
    struct Dwfl *session;
    struct Dwfl_Module *module;
};

// Start with all zeros.
struct source_lines {
    struct buffer folders; // Further places to look in: an array of names.
    struct buffer binaries;
    struct map positions;
    char *search_path;
    void *callbacks;
    bool is_off;
};

struct source_line {
    const char *function; // Perhaps mangled, and NULL if unknown.
    const char *folder;   // What `file` is relative to, or NULL.
    const char *file;
    uint32_t line;
};

enum {
    MAX_INLINED = 64
};

// Innermost first. The last is the function that the others were inlined into. A symbol
// takes milliseconds to find in a large library.
size_t source_lines_find(struct source_lines *lines, const struct binary_file *file,
                         uint64_t offset, bool needs_symbol, struct source_line out[MAX_INLINED]);
void source_lines_free(struct source_lines *lines);
