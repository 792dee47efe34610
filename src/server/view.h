// What `cutrace view` knows of its traces, and the JSON that the page draws. viewer/src/data.ts has
// its shapes. They are between these two only, and may change.
#pragma once

#include "analysis/summary/summarizer.h"
#include "server/holdings.h"
#include "server/paths.h"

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

// Of a row of work, over the whole run.
struct viewed_bound {
    uint64_t ns, error_ns;
    bool is_known;
};

struct viewed_device {
    unsigned ordinal;
    struct device accounts;
};

struct viewed_process {
    struct cells cells;
    size_t first_input, input_count;
    uint64_t start_ns, wall_ns, duration_ns;
    uint64_t blocked_ns, shared_ns;
    size_t call_rows, failure_count;
    struct buffer groups, nodes, bounds, steps, devices;
    struct map failures; // Their rows, plus one, by error and stack.
    struct holdings memory;
    struct paths paths;
    char *names; // As JSON: what the rows and sites of every window refer to.
    size_t names_size;
};

struct view {
    struct buffer inputs;
    struct buffer input_sizes; // Before they were read.
    struct buffer processes;   // Of pointers, in the summary's order.
    struct analysis analysis;
    struct summarizer summarizer;
    struct sources sources;
    struct view *base;      // To compare with. It may have no process, and has no base itself.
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

// Those of the base follow the view's own. NULL past them.
static inline struct viewed_process *view_process(const struct view *view, size_t position)
{
    if (position >= view_process_count(view) && view->base) {
        position -= view_process_count(view);
        view = view->base;
    }
    return position < view_process_count(view)
               ? BUFFER_ITEMS(&view->processes, struct viewed_process *)[position]
               : NULL;
}

// index.c. It returns the exit status.
int view_read(struct view *view, char **paths, int count);
// After any comparison.
void view_sort(struct view *view);
// Whether its files are still those that were read.
bool view_has_inputs(const struct view *view, const struct viewed_process *process);
void view_free(struct view *view);
// names.c. For the current process, once it has ended.
void view_name_all(struct view *view, const struct model *model);

// window.c. The times count from the process's first call, and are widened to whole bins.
void view_print_window(FILE *out, const struct viewed_process *process, uint64_t from_ns,
                       uint64_t to_ns);
// run.c
void view_print_run(FILE *out, const struct view *view);
// page.c. The page is empty in a build without Node.
struct bytes view_page(void);
void view_write_html(FILE *out, const struct view *view, bool with_source);
// http.c. It serves until a signal ends it, and returns the exit status.
int view_serve(const struct view *view, uint16_t port, bool opens_browser);
