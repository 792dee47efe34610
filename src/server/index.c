// Reads the traces once, into sums from which any window can be answered.
#include "output/terminal.h"
#include "reader/inputs.h"
#include "server/view.h"
#include "support/heap.h"

#include <stdlib.h>

enum {
    ALL_CELLS = 1 << 22,
    LEAST_CELLS = 1 << 15,
    MAX_FAILURES = 1000
};

struct index {
    struct view *view;
    struct view_names *names;
};

static uint64_t since_start(const struct viewed_process *process, uint64_t time_ns)
{
    return time_ns - min_u64(time_ns, process->start_ns);
}

static void add(struct viewed_process *process, uint64_t time_ns, struct cell cell)
{
    cells_add(&process->cells, since_start(process, time_ns), cell);
}

static void take_memory(void *process, uint64_t time_ns, uint32_t site, uint64_t change)
{
    add(process, time_ns, (struct cell){{site, .kind = CELL_MEMORY}, .sum = change});
}

static void take_item(void *context, struct analysis *analysis, struct call_reader *reader,
                      const struct item *item)
{
    struct view *view = ((struct index *)context)->view;
    if (UNLIKELY(!view->current)) {
        struct viewed_process *process = view->current = must_have(calloc(1, sizeof *process));
        *(void **)must_push(&view->processes, sizeof(void *)) = process;
        process->cells.most =
            max_u64(ALL_CELLS / BUFFER_COUNT(&view->inputs, struct input), LEAST_CELLS);
        process->first_input = view->first_input;
        process->input_count = view->input_count;
        process->start_ns = item->start_ns;
        analysis->steps.keeps_series = true;
        analysis->leaks.replay.tell = take_memory;
        analysis->leaks.replay.listener = process;
    }
    if (view->has_several)
        hang_take(&view->hang, reader, item, analysis->process->facts.path);
}

static void take_failure(struct viewed_process *process, const struct analysis *analysis,
                         const struct scene *scene)
{
    const struct happening *call = scene->now;
    uint64_t key =
        (uint64_t)call->row << 32 | (process->failures.count < MAX_FAILURES ? call->stack : 0);
    if (!map_get(&process->failures, key))
        must_put(&process->failures, key, ++process->failure_count);
    add(process, call->time_ns,
        (struct cell){{(uint32_t)map_get(&process->failures, key) - 1, .kind = CELL_ERROR},
                      .count = 1});
    const struct totals *calls = &analysis->part.tables[TABLE_CALLS];
    uint32_t row = (uint32_t)(totals_find(calls, scene->name, "") - totals_at(calls, 0));
    add(process, call->time_ns,
        (struct cell){{row, .detail = duration_bucket(happening_ns(call))}, 1, happening_ns(call)});
}

static void take_happening(void *context, struct analysis *analysis, const struct scene *scene)
{
    struct viewed_process *process = ((struct index *)context)->view->current;
    const struct happening *now = scene->now;
    if (now->kind == HAPPENS_TIMED_LAUNCH) {
        uint64_t ns = now->end_ns - now->work_start_ns;
        add(process, now->time_ns,
            (struct cell){{now->group, 0, CELL_TIMED, duration_bucket(ns)}, 1, ns});
    } else if (now->kind == HAPPENS_CALL && (now->flags & HAS_FAILED)) {
        take_failure(process, analysis, scene);
    } else if (now->kind == HAPPENS_CALL) {
        add(process, now->time_ns,
            (struct cell){
                {now->row, .detail = duration_bucket(happening_ns(now))}, 1, happening_ns(now)});
        if (role_is_among(now->role, WORK_ROLES))
            add(process, now->time_ns,
                (struct cell){{now->group, .kind = CELL_LAUNCH}, .count = 1});
    }
}

static void take_aside(void *context, const struct happening *happening,
                       const struct call_counts *calls)
{
    struct viewed_process *process = ((struct index *)context)->view->current;
    uint64_t ns = happening_ns(happening);
    if (!calls) {
        add(process, happening->time_ns,
            (struct cell){{happening->group, 0, CELL_NODE, duration_bucket(ns)}, 1, ns});
        return;
    }
    add(process, happening->time_ns,
        (struct cell){{happening->row, .kind = CELL_CALL}, calls->count, calls->host_ns});
    uint64_t successes = calls->count - calls->errors;
    if (role_is_among(happening->role, WORK_ROLES) && successes > calls->unrecorded)
        add(process, happening->time_ns,
            (struct cell){{happening->group, .kind = CELL_LAUNCH},
                          .count = successes - calls->unrecorded});
}

static void take_charge(void *context, unsigned device, const struct charge *charge)
{
    static const enum device_state states[] = {STATE_BUSY, STATE_IDLE, STATE_UNMEASURED,
                                               STATE_GUESSED_IDLE};
    struct viewed_process *process = ((struct index *)context)->view->current;
    bool has_causes = charge->kind == CHARGE_IDLE || charge->kind == CHARGE_GUESSED_IDLE;
    for (unsigned cause = 0; cause < (has_causes ? CAUSE_COUNT : 1); cause++) {
        uint64_t ns = has_causes ? charge->causes.ns[cause] : charge->to_ns - charge->from_ns;
        if (ns)
            cells_spread(
                &process->cells, since_start(process, charge->from_ns),
                since_start(process, charge->to_ns),
                (struct cell){{device, 0, CELL_DEVICE, (uint8_t)(states[charge->kind] + cause)},
                              .sum = ns});
    }
}

static void end_process(void *context, struct analysis *analysis)
{
    struct index *index = context;
    struct viewed_process *process = index->view->current;
    const struct process_facts *facts = &analysis->process->facts;
    process->pid = facts->pid;
    process->wall_ns = facts->wall_ns;
    process->duration_ns = max_u64(facts->end_ns - facts->start_ns, 1);
    // This makes the bins reach the run's end.
    cells_spread(&process->cells, 0, process->duration_ns, (struct cell){0});
    process->steps = analysis->steps.series;
    analysis->steps.series = (struct buffer){0};
    index->names = view_names_start(process, analysis);
}

static void end_leaks(void *context, struct analysis *analysis)
{
    struct index *index = context;
    view_names_finish(index->names, analysis);
    index->view->current = NULL;
}

static void add_trace(struct call_reader *reader, const char *path, void *context)
{
    struct view *view = context;
    reading_add_trace(reader, path, &view->reading);
    hang_end_file(&view->hang, reader);
}

int view_read(struct view *view, char **paths, int count)
{
    struct listener listener = {&(struct index){view, NULL},
                                take_happening,
                                take_charge,
                                take_item,
                                end_process,
                                end_leaks,
                                take_aside};
    view->reading.listener = &listener;
    int status = inputs_list(paths, count, &view->inputs) ? EXIT_SUCCESS : EXIT_FAILURE;
    inputs_start_progress(&view->inputs, 1);
    const struct input *all = BUFFER_ITEMS(&view->inputs, struct input);
    size_t total = BUFFER_COUNT(&view->inputs, struct input);
    view->has_several = total && all->group != all[total - 1].group;
    for (; view->first_input < total; view->first_input += view->input_count) {
        view->input_count = inputs_in_run(all + view->first_input, total - view->first_input);
        status |= inputs_visit_listed(all + view->first_input, view->input_count, add_trace, view);
    }
    reading_finish(&view->reading);
    view->reading.listener = NULL;
    hang_finish(&view->hang);
    progress_hide();
    return status;
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view_process_count(view); i++) {
        struct viewed_process *process = view_process(view, i);
        struct buffer *buffers[] = {&process->cells.all, &process->groups, &process->sites,
                                    &process->steps};
        for (size_t j = 0; j < COUNT_OF(buffers); j++)
            buffer_free(buffers[j]);
        map_free(&process->failures);
        free(process->names);
        free(process);
    }
    buffer_free(&view->processes);
    buffer_free(&view->problems);
    inputs_free(&view->inputs);
    summary_free(&view->reading.summary);
    summary_free(&view->base);
    hang_free(&view->hang);
    free(view->comparison);
}
