#include "analysis/memory/leaks.h"

#include <stdlib.h>

enum {
    MAX_PROCESSES = 1 << 16
};

static size_t process_count(const struct leaks *leaks)
{
    return BUFFER_COUNT(&leaks->processes, struct process_memory);
}

static struct process_memory *current(const struct leaks *leaks)
{
    return &BUFFER_ITEMS(&leaks->processes, struct process_memory)[process_count(leaks) - 1];
}

static void add_jump(struct process_memory *process, struct memory_jump jump)
{
    if (process->jump_count == MAX_JUMPS) {
        size_t least = 0;
        for (size_t i = 1; i < MAX_JUMPS; i++)
            if (jump_size(&process->jumps[i]) < jump_size(&process->jumps[least]))
                least = i;
        if (jump_size(&process->jumps[least]) >= jump_size(&jump))
            return;
        memmove(&process->jumps[least], &process->jumps[least + 1],
                (--process->jump_count - least) * sizeof jump);
    }
    process->jumps[process->jump_count++] = jump;
}

static const char *text_argument(struct leaks *leaks, struct item note, const char *key)
{
    for (struct trace_arg arg; item_next_arg(&note, &arg);)
        if (strcmp(arg.key, key) == 0)
            return set_add_text(&leaks->stacks->texts, arg.text, min_u64(arg.length, 4 * KIB));
    return "";
}

static void begin(void *state, struct model *model)
{
    struct leaks *leaks = state;
    leaks->stacks = model->stacks;
    MUST_PUSH(&leaks->processes, struct process_memory);
}

static bool take_item(void *state, const struct model *model, const struct item *note,
                      const struct decoded *decoded)
{
    (void)model, (void)decoded;
    struct leaks *leaks = state;
    if (note->kind == ITEM_NOTE && strcmp(note->name, NOTE_UNKNOWN_PYTHON) == 0) {
        current(leaks)->unknown_python = text_argument(leaks, *note, "version");
    } else if (note->kind == ITEM_NOTE && strcmp(note->name, NOTE_UNKNOWN_POOL) == 0) {
        current(leaks)->unknown_pool = text_argument(leaks, *note, "framework");
    } else if (note->kind == ITEM_NOTE && strcmp(note->name, NOTE_MEMORY_JUMP) == 0) {
        struct attributes jump = item_attributes(note);
        if (!leaks->replay.view.has_device || leaks->replay.view.device == jump.device)
            add_jump(current(leaks), (struct memory_jump){note->start_ns, (unsigned)jump.device,
                                                          (int64_t)jump.bytes,
                                                          text_argument(leaks, *note, KEY_CAUSE)});
    }
    return process_count(leaks) <= MAX_PROCESSES;
}

// Memory grows as the host runs, and that is ahead of the device.
static double step_seconds(const struct model *model)
{
    uint64_t ns = 0, last_ns = model->catalog->last_launch_ns;
    BUFFER_FOR_EACH(const struct phase_span, span, &model->phases.spans)
        if (span->phase == PHASE_STEADY || span->phase == PHASE_PAUSE)
            ns += min_u64(span->to_ns, last_ns) - min_u64(span->from_ns, last_ns);
    return model->steps.steady_count ? (double)ns / 1e9 / (double)model->steps.steady_count : 0;
}

static void end(void *state, struct model *model)
{
    struct leaks *leaks = state;
    current(leaks)->facts = process_copy(model->process);
    current(leaks)->step_seconds = step_seconds(model);
    leaks_group_process(leaks, current(leaks));
    leaks->folded_changes += leaks->replay.folded_changes;
    leaks->lost_objects += leaks->replay.lost_objects;
}

void leaks_add_passes(struct leaks *leaks, struct analysis *analysis)
{
    leaks->replay.view.wants_trends = true;
    analysis_add_pass(analysis, replay_pass(&leaks->replay));
    analysis_add_pass(analysis, (struct pass){leaks, .begin = begin, take_item, .end = end});
}

static int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

// The order must not depend on addresses, or two runs would print differently.
static int compare_stacks(const struct stack *a, const struct stack *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++) {
        int order = strcmp(a->frames[i]->function, b->frames[i]->function)
                        ?: strcmp(a->frames[i]->file, b->frames[i]->file)
                        ?: descending(b->frames[i]->line, a->frames[i]->line);
        if (order)
            return order;
    }
    return descending(b->count, a->count);
}

static int compare_size(const void *a, const void *b)
{
    const struct leak *first = a, *second = b;
    return descending(first->amount.all.bytes, second->amount.all.bytes)
               ?: descending(first->amount.all.count, second->amount.all.count)
               ?: descending(second->kind, first->kind)
               ?: compare_stacks(first->stack, second->stack);
}

static int compare_rate(const void *a, const void *b)
{
    const struct rising *first = a, *second = b;
    double rates[] = {first->growth.per_second, second->growth.per_second};
    return descending(kind_class(second->leak.kind) == CLASS_HANDLE,
                      kind_class(first->leak.kind) == CLASS_HANDLE)
               ?: (rates[0] < rates[1]) - (rates[0] > rates[1]);
}

static int compare_time(const void *a, const void *b)
{
    const struct incident *first = a, *second = b;
    return descending(second->process, first->process)
               ?: descending(second->latest.time_ns, first->latest.time_ns);
}

void leaks_finish(struct leaks *leaks)
{
    BUFFER_SORT(&leaks->rows, struct leak, compare_size);
    BUFFER_SORT(&leaks->risings, struct rising, compare_rate);
    BUFFER_SORT(&leaks->incidents, struct incident, compare_time);
    BUFFER_FOR_EACH(struct incident, incident, &leaks->incidents)
        BUFFER_SORT(&incident->holders, struct leak, compare_size);
}

void leaks_free(struct leaks *leaks)
{
    BUFFER_FOR_EACH(struct process_memory, process, &leaks->processes) {
        process_free(&process->facts);
        buffer_free(&process->devices);
    }
    BUFFER_FOR_EACH(struct incident, incident, &leaks->incidents)
        buffer_free(&incident->holders);
    buffer_free(&leaks->processes);
    buffer_free(&leaks->rows);
    buffer_free(&leaks->risings);
    buffer_free(&leaks->incidents);
    map_free(&leaks->row_positions);
    leaks->folded_changes = leaks->lost_objects = 0;
}

const char *leak_released_by(const struct leak *leak)
{
    const struct selection *amount = &leak->amount;
    if (!amount->by_context.count && !amount->by_exit.count)
        return NULL;
    if (amount->by_context.count == amount->all.count)
        return "context";
    return amount->by_exit.count == amount->all.count ? "exit" : "mixed";
}

struct leak_totals leaks_add_up(const struct leaks *leaks)
{
    struct leak_totals totals = {0};
    BUFFER_FOR_EACH(const struct leak, leak, &leaks->rows) {
        bool is_memory = kind_class(leak->kind) == CLASS_MEMORY;
        if (leak->suppressed_by) {
            totals.suppressed_bytes += is_memory ? leak->amount.all.bytes : 0;
        } else if (is_memory) {
            tally_add(&totals.leaked, leak->amount.all);
            tally_add(&totals.kept, leak->is_kept ? leak->amount.all : (struct tally){0});
            totals.pooled_bytes += leak->is_pooled ? leak->amount.all.bytes : 0;
        } else if (leak->kind == KIND_tensor) {
            totals.tensor_bytes += leak->amount.all.bytes;
            totals.growing_tensor_bytes += leak->is_growing ? leak->amount.all.bytes : 0;
        } else if (!leak->is_kept) {
            totals.handles += leak->amount.all.count;
        }
    }
    BUFFER_FOR_EACH(const struct incident, incident, &leaks->incidents)
        if (!incident->leak.suppressed_by)
            *(incident->leak.kind == KIND_out_of_memory ? &totals.lacks : &totals.bad_frees) +=
                incident->leak.amount.all.count;
    BUFFER_FOR_EACH(const struct rising, rising, &leaks->risings)
        totals.risings += !rising->leak.suppressed_by;
    return totals;
}
