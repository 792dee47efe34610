// Reads the traces once, into sums from which any window can be answered.
#include "base/os/files.h"
#include "output/terminal.h"
#include "reader/inputs.h"
#include "server/view.h"
#include "support/heap.h"

#include <stdlib.h>

enum {
    ALL_CELLS = 1 << 22,
    LEAST_CELLS = 1 << 15,
    ALL_SAMPLES = 1 << 18,
    LEAST_SAMPLES = 1 << 9,
    MAX_FAILURES = 1000
};

static uint64_t since_start(const struct viewed_process *process, uint64_t time_ns)
{
    return time_ns - min_u64(time_ns, process->start_ns);
}

static void add(struct viewed_process *process, uint64_t time_ns, struct cell cell)
{
    cells_add(&process->cells, since_start(process, time_ns), 0, cell);
}

static void take_memory(void *context, uint64_t time_ns, uint64_t made_ns, uint32_t site,
                        uint64_t change)
{
    struct view *view = context;
    struct viewed_process *process = view->current;
    holdings_take_change(&process->memory, &process->cells, &view->summarizer.leaks,
                         since_start(process, time_ns),
                         since_start(process, min_u64(made_ns, time_ns)), site, change);
}

static void take_idle(void *context, size_t position, uint64_t from_ns, uint64_t to_ns,
                      double share)
{
    if (position < MAX_CELL_ROWS)
        cells_spread(&((struct viewed_process *)context)->cells, from_ns, to_ns, share,
                     (struct cell_key){(uint32_t)position, .kind = CELL_IDLE});
}

// A claim may cost no time, and one with many parts is not costly throughout.
static void take_claim(void *context, const struct claim *claim)
{
    struct viewed_process *process = context;
    uint64_t from_ns = since_start(process, claim->from_ns),
             to_ns = max_u64(since_start(process, claim->to_ns), from_ns + 1);
    struct cell_key key = {claim->rule, .kind = CELL_FINDING};
    cells_add(&process->cells, from_ns, 0, (struct cell){key, .count = 1});
    cells_spread(&process->cells, from_ns, to_ns,
                 (double)claim->cost.ns / (double)(to_ns - from_ns), key);
}

static void begin(void *state, struct model *model)
{
    struct view *view = state;
    struct viewed_process *process = view->current = must_have(calloc(1, sizeof *process));
    *MUST_PUSH(&view->processes, struct viewed_process *) = process;
    process->cells.most =
        max_u64(ALL_CELLS / BUFFER_COUNT(&view->inputs, struct input), LEAST_CELLS);
    process->first_input = view->first_input;
    process->input_count = view->input_count;
    process->start_ns = model->process->start_ns;
    model->markers.keeps_series = true;
    struct summarizer *summarizer = &view->summarizer;
    summarizer->leaks.replay.tell = take_memory;
    summarizer->leaks.replay.listener = view;
    summarizer->charges.tell = take_idle;
    summarizer->rules.tell = take_claim;
    summarizer->charges.listener = summarizer->rules.listener = process;
}

static void take_failure(struct viewed_process *process, const struct event *call)
{
    uint64_t key = (uint64_t)call->error_row << 32 |
                   (process->failures.count < MAX_FAILURES ? call->stack : 0);
    if (!map_get(&process->failures, key))
        must_put(&process->failures, key, ++process->failure_count);
    add(process, call->time_ns,
        (struct cell){{(uint32_t)map_get(&process->failures, key) - 1, .kind = CELL_ERROR},
                      .count = 1});
}

// Timed work goes with its launch, so that a window's timings are those of its own operations.
static bool take_item(void *state, const struct model *model, const struct item *item,
                      const struct decoded *decoded)
{
    (void)item;
    struct viewed_process *process = ((struct view *)state)->current;
    const struct event *event = &decoded->event;
    const struct call_counts *calls = &decoded->calls;
    uint8_t bucket = duration_bucket(event_ns(event));
    bool is_work = effect_is_among(event->effect, WORK_EFFECTS),
         is_call = event->kind == EVENT_OF_CALL;
    if (calls->count) {
        uint64_t recorded = calls->count - min_u64(calls->count, calls->errors + calls->unrecorded +
                                                                     calls->unfinished);
        add(process, event->time_ns,
            (struct cell){{event->row, .kind = CELL_CALL, is_call ? bucket : 0},
                          calls->count,
                          calls->host_ns});
        if (is_work && recorded)
            add(process, event->time_ns,
                (struct cell){{event->group, .kind = CELL_LAUNCH}, .count = recorded});
        if (is_call && calls->errors)
            take_failure(process, event);
    } else if (is_work) {
        bool counts_itself = event->kind == EVENT_OF_NODE &&
                             !catalog_group(model->catalog, event->group)->is_outlined;
        add(process, event->call_ns,
            (struct cell){{event->group, .kind = counts_itself ? CELL_NODE : CELL_TIMED, bucket},
                          1,
                          event_ns(event)});
    }
    return true;
}

static void take_event(void *state, const struct model *model, const struct activity *work)
{
    (void)model;
    struct viewed_process *process = ((struct view *)state)->current;
    if (work->event->kind != EVENT_OF_CALL || !event_has_effect(work->event, WORK_EFFECTS))
        return;
    struct cell_key key = {work->sighting ? work->sighting - 1 : work->event->group,
                           .kind = CELL_RAN, work->sighting ? 0 : OF_GROUP};
    uint64_t start_ns = since_start(process, work->start_ns);
    if (work->start_ns && work->start_ns < NOT_KNOWN_NS)
        cells_spread(&process->cells, start_ns, start_ns + work->work_ns, 1, key);
    key.kind = CELL_PLACED;
    key.detail |= work->timing ? WAS_TIMED : 0;
    add(process, work->event->time_ns, (struct cell){key, 1, work->timing ? work->work_ns : 0});
}

static void end(void *state, struct model *model)
{
    struct view *view = state;
    struct viewed_process *process = view->current;
    const struct process_facts *facts = model->process;
    process->wall_ns = facts->wall_ns;
    process->duration_ns = max_u64(facts->end_ns - facts->start_ns, 1);
    cells_reach(&process->cells, process->duration_ns);
    if (model->step_series)
        buffer_append(&process->steps, model->step_series->data, model->step_series->size);
    const struct process_state *last = hang_current(&view->summarizer.hang);
    const struct call_in_flight *call = process_longest_call(last);
    process->blocked_ns = call ? age_ns(last, call->start_ns) : 0;
    view_name_all(view, model);
}

// The devices' accounts are taken over, so that any window can be asked of them.
static void release(void *state, struct model *model)
{
    struct view *view = state;
    for (unsigned i = 0; i < MAX_DEVICES; i++) {
        if (!device_has_work(&model->devices[i]))
            continue;
        device_thin(
            &model->devices[i],
            max_u64(ALL_SAMPLES / BUFFER_COUNT(&view->inputs, struct input), LEAST_SAMPLES));
        *MUST_PUSH(&view->current->devices, struct viewed_device) =
            (struct viewed_device){i, model->devices[i]};
        model->devices[i] = (struct device){0};
    }
}

// A running process adds to its file.
bool view_has_inputs(const struct view *view, const struct viewed_process *process)
{
    for (size_t i = process->first_input; i < process->first_input + process->input_count; i++) {
        const struct input *input = &BUFFER_ITEMS(&view->inputs, struct input)[i];
        struct trace_identity now = trace_identify(input->path);
        if (now.run_id != input->identity.run_id || now.segment != input->identity.segment ||
            file_size_of(input->path) < BUFFER_ITEMS(&view->input_sizes, uint64_t)[i])
            return false;
    }
    return true;
}

int view_read(struct view *view, char **paths, int count)
{
    struct analysis *analysis = &view->analysis;
    summarizer_add_passes(&view->summarizer, analysis);
    analysis_add_pass(analysis, (struct pass){view, READS_EVENTS, true, begin, take_item,
                                              take_event, end, release});
    int status = inputs_list(paths, count, &view->inputs) ? EXIT_SUCCESS : EXIT_FAILURE;
    BUFFER_FOR_EACH(const struct input, input, &view->inputs)
        *MUST_PUSH(&view->input_sizes, uint64_t) = file_size_of(input->path);
    inputs_start_progress(&view->inputs, 1);
    const struct input *all = BUFFER_ITEMS(&view->inputs, struct input);
    size_t total = BUFFER_COUNT(&view->inputs, struct input);
    for (; view->first_input < total; view->first_input += view->input_count) {
        view->input_count = inputs_in_run(all + view->first_input, total - view->first_input);
        status |= inputs_visit_listed(all + view->first_input, view->input_count,
                                      analysis_add_trace, analysis);
    }
    analysis_finish(analysis);
    summarizer_finish(&view->summarizer, analysis);
    progress_hide();
    return status;
}

void view_sort(struct view *view)
{
    struct summary *summary = &view->summarizer.summary;
    summary_sort(summary);
    size_t position = 0;
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes) {
        struct viewed_process *viewed = view_process(view, position++);
        BUFFER_FOR_EACH(const struct device_time, time, &process->device_times)
            viewed->shared_ns += time->stay.shared_ns;
    }
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view_process_count(view); i++) {
        struct viewed_process *process = view_process(view, i);
        BUFFER_FOR_EACH(struct viewed_device, device, &process->devices)
            device_free(&device->accounts);
        struct buffer *buffers[] = {&process->devices, &process->cells.all, &process->groups,
                                    &process->nodes,   &process->bounds,    &process->steps};
        for (size_t j = 0; j < COUNT_OF(buffers); j++)
            buffer_free(buffers[j]);
        map_free(&process->failures);
        holdings_free(&process->memory);
        paths_free(&process->paths);
        free(process->names);
        free(process);
    }
    buffer_free(&view->processes);
    buffer_free(&view->problems);
    inputs_free(&view->inputs);
    summary_free(&view->summarizer.summary);
    buffer_free(&view->input_sizes);
    sources_free(&view->sources);
    analysis_free(&view->analysis);
    free(view->comparison);
}
