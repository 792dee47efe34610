// What `cutrace view` knows of its traces, and the JSON that the page draws. viewer/src/data.ts has
// its shapes. They are between these two only, and may change.
#pragma once

#include "analysis/hang/hang.h"
#include "analysis/model/model.h"
#include "analysis/time/cells.h"

#include <stdio.h>

enum device_state {
    STATE_BUSY,
    STATE_IDLE, // Plus the cause.
    STATE_UNMEASURED = STATE_IDLE + CAUSE_COUNT,
    STATE_GUESSED_IDLE, // Plus the cause.
    STATE_COUNT = STATE_GUESSED_IDLE + CAUSE_COUNT
};

enum {
    MEMORY_OWNERS = 8, // With a band of their own in the chart. One more holds the rest.
    NO_OWNER = UINT8_MAX
};

struct viewed_group {
    uint32_t row; // Among the kernels, copies and other work together.
    double mean_ns;
    bool is_collective;
};

struct viewed_site {
    uint8_t owner;
    bool is_cache, is_tensor;
};

struct viewed_process {
    struct cells cells;
    size_t first_input, input_count;
    uint64_t pid, start_ns, wall_ns, duration_ns;
    size_t call_rows, work_rows, failure_count;
    struct buffer groups, sites, steps;
    struct map failures; // Their rows, plus one, by error and stack.
    bool has_tensors;
    char *names; // As JSON: what the rows and sites of every window refer to.
    size_t names_size;
};

struct view {
    struct buffer inputs;
    struct buffer processes; // Of pointers, in the summary's order.
    struct reading reading;
    struct hang hang;       // Only if there are several runs.
    struct summary base;    // To compare with, if it has any process.
    char *comparison;       // As JSON, or NULL.
    struct buffer problems; // Lines.
    const char *perfetto;

    struct viewed_process *current;
    size_t first_input, input_count;
    bool has_several;
};

static inline size_t view_process_count(const struct view *view)
{
    return BUFFER_COUNT(&view->processes, void *);
}

static inline struct viewed_process *view_process(const struct view *view, size_t position)
{
    return BUFFER_ITEMS(&view->processes, struct viewed_process *)[position];
}

// view_index.c. It returns the exit status.
int view_read(struct view *view, char **paths, int count);
void view_free(struct view *view);
// view_names.c. Call the first while stacks can be resolved, and the second when the leaks are
// known.
struct view_names *view_names_start(struct viewed_process *process, struct analysis *analysis);
void view_names_finish(struct view_names *names, struct analysis *analysis);
// view_window.c. The times count from the process's first call, and are widened to whole bins.
void view_print_window(FILE *out, const struct viewed_process *process, uint64_t from_ns,
                       uint64_t to_ns);
// view_run.c
void view_print_run(FILE *out, const struct view *view);
// view_page.c. The page is empty in a build without Node.
struct bytes view_page(void);
void view_write_html(FILE *out, const struct view *view);
// view_server.c. It serves until a signal ends it, and returns the exit status.
int view_serve(const struct view *view, uint16_t port, bool opens_browser);
