#include "rewrite/cut_runs.h"

#include "analysis/analysis.h"
#include "base/units.h"
#include "support/diagnostic.h"

#include <fnmatch.h>

// Perfetto's page has about 2 GiB, and needs several times a trace's expanded size.
#define BROWSER_BYTES (400 * MIB)

struct search {
    const struct cut_request *request;
    uint64_t seen;
    struct cut_window found;
};

static bool take_range(void *state, const struct model *model, const struct item *item,
                       const struct decoded *decoded)
{
    (void)model, (void)decoded;
    struct search *search = state;
    const char *pattern = search->request->range;
    if (item->kind == ITEM_RANGE &&
        (strcmp(pattern, item->name) == 0 || fnmatch(pattern, item->name, 0) == 0) &&
        ++search->seen == search->request->nth)
        search->found = (struct cut_window){item->start_ns, item->start_ns + item->duration_ns};
    return true;
}

static int find_range(const struct input *inputs, size_t count, struct search *search)
{
    struct analysis analysis = {0};
    analysis_add_pass(&analysis, (struct pass){search, READS_ITEMS, .item = take_range});
    int status = inputs_visit_listed(inputs, count, analysis_add_trace, &analysis);
    analysis_finish(&analysis);
    analysis_free(&analysis);
    return status;
}

static void cut_file(struct item_reader *reader, const char *path, void *cut)
{
    (void)path;
    cut_add_trace(cut, &reader->events);
}

static int cut_run(struct rewriter *rewriter, const struct input *inputs, size_t count,
                   const struct cut_request *request, uint64_t *slices)
{
    struct search search = {request, .found = {request->from_ns, request->to_ns}};
    if (request->range && find_range(inputs, count, &search) != EXIT_SUCCESS &&
        search.seen < request->nth)
        return EXIT_FAILURE;
    if (request->range && search.seen < request->nth) {
        diagnostic("%s has %s ranges named %s: `cutrace report` lists its ranges", inputs->path,
                   search.seen ? format_count(search.seen).text : "no", request->range);
        return EXIT_FAILURE;
    }
    struct cut cut = {rewriter, search.found.from_ns, search.found.to_ns,
                      .is_relative = !request->range && !request->is_absolute};
    int status = inputs_visit_listed(inputs, count, cut_file, &cut);
    *slices += cut.kept_slices;
    cut_free(&cut);
    return status;
}

int cut_listed(FILE *out, const struct input *inputs, size_t count,
               const struct cut_request *request, uint64_t *slices)
{
    struct rewriter rewriter = {out, .compression = request->compression};
    int status = EXIT_SUCCESS;
    for (size_t first = 0, files; first < count; first += files) {
        files = inputs_in_run(inputs + first, count - first);
        status |= cut_run(&rewriter, inputs + first, files, request, slices);
    }
    if (rewriter.expanded_bytes > BROWSER_BYTES)
        diagnostic(
            "this expands to %s, which may be too much for a browser: choose a shorter window",
            format_bytes(rewriter.expanded_bytes).text);
    if (!rewriter_finish(&rewriter))
        out_of_memory();
    return status;
}
