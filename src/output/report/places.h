// Lines of the user's program, and tables of time by place, as text and as JSON.
#pragma once

#include "analysis/time/hotspots.h"
#include "output/json.h"

#define UNKNOWN_TORCH_TEXT                                                                         \
    "This version of PyTorch is unknown to cutrace, so backward work is not tied to its forward "  \
    "line."

// Such as "train at /app/train.py:12". It belongs to `texts`.
const char *frame_text(struct set *texts, const struct place_frame *frame);
// For a table: "train.py:12 train".
const char *short_frame_text(struct set *texts, const struct place_frame *frame);
// Null for an empty one.
void json_frame(struct json *json, const char *key, const struct place_frame *frame);
// As the member "stack".
void json_frames(struct json *json, const struct place_frame frames[PLACE_FRAMES]);

// It prints nothing of a table that has no rows. `hint` is the command that shows all.
void hotspots_print_text(FILE *out, const struct hotspots *table, enum grouping grouping,
                         size_t rows, const char *hint);
// A row with idle time alone is left out, unless `with_idle`.
void hotspots_print_json(struct json *json, const char *key, const struct hotspots *table,
                         enum grouping grouping, bool with_idle);
// Says nothing if no GPU was shared.
void print_sharing(FILE *out, uint64_t shared_ns);

// annotation.c. The table is BY_SOURCE, and `path` is the file's name in it.
void annotation_print(FILE *out, FILE *source, const char *path, const struct hotspots *table);
