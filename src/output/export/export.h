// The formats of `cutrace export`. docs/export.md has their schemas.
#pragma once

#include "analysis/analysis.h"

#include <stdio.h>

// clang-format off
#define EXPORT_COLUMNS(X)                                                                          \
    X(process, INTEGER) X(host, TEXT) X(rank, INTEGER) X(pid, INTEGER) X(tid, INTEGER)             \
    X(track, TEXT) X(kind, TEXT) X(category, TEXT) X(name, TEXT) X(start_ns, INTEGER)              \
    X(duration_ns, INTEGER) X(count, INTEGER) X(result, TEXT) X(kernel, TEXT) X(bytes, INTEGER)    \
    X(direction, TEXT) X(device, INTEGER) X(stream, INTEGER) X(queued_ns, INTEGER) X(stack, TEXT)  \
    X(args, TEXT)
// clang-format on

enum export_column {
#define X(name, type) COLUMN_##name,
    EXPORT_COLUMNS(X)
#undef X
    COLUMN_COUNT
};

extern const char *const column_names[COLUMN_COUNT];

// All zeros is null.
struct value {
    const char *text;
    size_t length;
    int64_t number;
    bool is_number;
};

struct export_row {
    struct value values[COLUMN_COUNT];
    const struct process_facts *process;
    const struct item *item;
};

struct export
{
    const struct export_format *format;
    FILE *file;
    const char *path;
    const char *weight;
    struct analysis analysis;
    size_t processes;
    struct buffer line, args;
    void *state; // The format's own.
};

// A format of rows has `row`, and one of stacks gets a struct flame as its state. Any other part
// may be NULL.
struct export_format {
    const char *name, *extension;
    bool (*start)(struct export *export);
    void (*row)(struct export *export, const struct export_row *row);
    bool (*finish)(struct export *export);
};

extern const struct export_format csv_format, jsonl_format, chrome_format, sqlite_format,
    folded_format, pprof_format;

void export_add_passes(struct export *export);
// Writes `line`, and empties it.
void export_flush(struct export *export);
bool export_knows_weight(const char *name);
