// All that is the same for every window of a process.
#include "output/report/report.h"
#include "server/view.h"

enum {
    LONGEST_NAME = 1000
};

static void print_calls(struct json *json, struct viewed_process *process,
                        const struct catalog *catalog)
{
    json_array(json, "calls");
    BUFFER_FOR_EACH(const struct total, row, &catalog->tables[TABLE_CALLS].rows) {
        process->call_rows++;
        json_text(json, NULL, row->name);
    }
    json_end(json);
    json_array(json, "longest_calls_ns");
    BUFFER_FOR_EACH(const struct total, row, &catalog->tables[TABLE_CALLS].rows)
        json_number(json, NULL, row->longest_ns);
    json_end(json);
}

// It returns each group's row. Free that.
static uint32_t *print_work(struct json *json, struct viewed_process *process,
                            struct catalog *catalog)
{
    static const char *const kinds[TABLE_COUNT] = {
        [TABLE_KERNELS] = "kernel", [TABLE_COPIES] = "copy", [TABLE_OTHER_WORK] = "other"};
    json_array(json, "work");
    size_t firsts[TABLE_COUNT] = {0};
    for (enum table table = TABLE_KERNELS; table <= TABLE_OTHER_WORK; table++) {
        firsts[table] = BUFFER_COUNT(&process->bounds, struct viewed_bound);
        totals_set_percentiles(&catalog->tables[table]);
        BUFFER_FOR_EACH(const struct total, row, &catalog->tables[table].rows) {
            *MUST_PUSH(&process->bounds, struct viewed_bound) = (struct viewed_bound){
                totals_whole(row->device_ns), totals_whole(row->error_ns), !row->unbounded};
            json_object(json, NULL);
            json_text(json, "kind", kinds[table]);
            print_short_name(json, "name", row->name, LONGEST_NAME);
            print_short_name(json, "short", row->name, NAME_WIDTH);
            json_number(json, "median_ns", row->median_ns);
            json_number(json, "p99_ns", row->p99_ns);
            json_end(json);
        }
    }
    json_end(json);
    uint32_t *rows = zeros(catalog_group_count(catalog), sizeof *rows);
    for (size_t i = 0; i < catalog_group_count(catalog); i++) {
        const struct work_group *group = catalog_group(catalog, i);
        rows[i] = (uint32_t)(firsts[group->table] + group->row);
        *MUST_PUSH(&process->groups, struct viewed_group) = (struct viewed_group){
            rows[i], estimate_one(catalog, i).ns, catalog_group_row(catalog, i)->is_collective};
        struct buffer held = graphs_nodes_of(&catalog->graphs, catalog_graph_of(catalog, i));
        BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held)
            *MUST_PUSH(&process->nodes, struct viewed_nodes) =
                (struct viewed_nodes){(uint32_t)i, nodes->group, nodes->count};
    }
    return rows;
}

static void print_failures(struct names *names, const struct viewed_process *process,
                           const struct model *model)
{
    struct json *json = &names->json;
    uint64_t *keys = zeros(process->failure_count, sizeof *keys);
    for (size_t i = 0; i < process->failures.capacity; i++)
        keys[process->failures.entries[i].value] = process->failures.entries[i].key;
    json_array(json, "failures");
    for (size_t i = 1; i <= process->failure_count; i++) {
        const struct total *row = catalog_row(model->catalog, TABLE_ERRORS, keys[i] >> 32);
        json_object(json, NULL);
        json_text(json, "call", row->name);
        json_text_if_any(json, "result", row->detail);
        names_print_stack(names, stacks_resolve(model->stacks, (uint32_t)keys[i]));
        json_end(json);
    }
    json_end(json);
    free(keys);
}

static void print_phases(struct names *names, const struct model *model)
{
    struct json *json = &names->json;
    names_print_time(names, "recorded_from_ns", model->process->recorded_from_ns);
    json_array(json, "phases");
    BUFFER_FOR_EACH(const struct phase_span, span, &model->phases.spans) {
        json_object(json, NULL);
        json_text(json, "name", phase_keys[span->phase]);
        json_text(json, "title", phase_texts[span->phase]);
        names_print_time(names, "from", span->from_ns);
        names_print_time(names, "to", span->to_ns);
        json_end(json);
    }
    json_end(json);
}

// These are the process's own, before they are joined with those of others.
static void print_findings(struct names *names, struct buffer *findings)
{
    json_array(&names->json, "findings");
    BUFFER_FOR_EACH(const struct finding, finding, findings) {
        print_finding_json(&names->json, finding);
        sources_add(names->sources, finding->place.frames->file);
        for (size_t i = 0; i < finding->suspect_count && i < MOST_SUSPECTS; i++)
            sources_add(names->sources, finding->suspects[i].frames->file);
    }
    json_end(&names->json);
}

void view_name_all(struct view *view, const struct model *model)
{
    struct viewed_process *process = view->current;
    struct summarizer *summarizer = &view->summarizer;
    struct names names = {
        {must_have(open_memstream(&process->names, &process->names_size)), .is_compact = true},
        model->stacks,
        &view->sources,
        .start_ns = process->start_ns};
    json_object(&names.json, NULL);
    print_calls(&names.json, process, model->catalog);
    uint32_t *rows = print_work(&names.json, process, model->catalog);
    paths_name(&process->paths, &names, model, &summarizer->charges, rows);
    free(rows);
    print_failures(&names, process, model);
    print_phases(&names, model);
    print_findings(&names, &summarizer->part.findings);
    holdings_name(&process->memory, &names, &summarizer->leaks);
    leaks_name(&names, &summarizer->leaks);
    names_print_frames(&names);
    json_end(&names.json);
    if (fclose(names.json.file) != 0)
        out_of_memory();
}
