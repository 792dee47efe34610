// What `cutrace view` knows of its traces, and the JSON that the page draws. viewer/src/data.ts has
// its shapes. They are between these two only, and may change.
#pragma once

#include "analysis/summary/summarizer.h"
#include "server/cells.h"

#include <stdio.h>

enum {
    MEMORY_OWNERS = 8, // With a band of their own in the chart. One more holds the rest.
    NO_OWNER = UINT8_MAX
};

struct viewed_group {
    uint32_t row; // Among the kernels, copies and other work together.
    double mean_ns;
    bool is_collective;
};

// Each launch in one group runs `count` nodes of another.
struct viewed_nodes {
    uint32_t launches, nodes;
    uint64_t count;
};

struct viewed_device {
    unsigned ordinal;
    struct device accounts;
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
    struct buffer groups, nodes, sites, steps, devices;
    struct map failures; // Their rows, plus one, by error and stack.
    bool has_tensors;
    char *names; // As JSON: what the rows and sites of every window refer to.
    size_t names_size;
};

struct view {
    struct buffer inputs;
    struct buffer processes; // Of pointers, in the summary's order.
    struct analysis analysis;
    struct summarizer summarizer;
    struct summary base;    // To compare with, if it has any process.
    char *comparison;       // As JSON, or NULL.
    struct buffer problems; // Lines.
    const char *perfetto;

    struct viewed_process *current;
    size_t first_input, input_count;
};

static inline size_t view_process_count(const struct view *view)
{
    return BUFFER_COUNT(&view->processes, void *);
}

static inline struct viewed_process *view_process(const struct view *view, size_t position)
{
    return BUFFER_ITEMS(&view->processes, struct viewed_process *)[position];
}

// index.c. It returns the exit status.
int view_read(struct view *view, char **paths, int count);
void view_free(struct view *view);
// names.c. It takes a process that has ended, and its leaks.
void view_name_all(struct viewed_process *process, const struct model *model,
                   const struct leaks *leaks);

// window.c. The times count from the process's first call, and are widened to whole bins.
void view_print_window(FILE *out, const struct viewed_process *process, uint64_t from_ns,
                       uint64_t to_ns);
// run.c
void view_print_run(FILE *out, const struct view *view);
// page.c. The page is empty in a build without Node.
struct bytes view_page(void);
void view_write_html(FILE *out, const struct view *view);
// http.c. It serves until a signal ends it, and returns the exit status.
int view_serve(const struct view *view, uint16_t port, bool opens_browser);
