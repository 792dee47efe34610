#include "rewrite/clocks.h"

enum {
    MOST_COLLECTIVES = 2048,
    // How far off a time from events can be.
    TIMING_ERROR_NS = 10000
};

struct collective {
    uint64_t ordinal, name_hash;
    uint64_t start_ns, end_ns;
};

static size_t process_count(const struct clocks *clocks)
{
    return BUFFER_COUNT(&clocks->processes, struct process_clock);
}

static struct process_clock *process_at(const struct clocks *clocks, size_t position)
{
    return &BUFFER_ITEMS(&clocks->processes, struct process_clock)[position];
}

static uint64_t header_key(const struct clocks *clocks, const struct packet_reader *reader)
{
    return clocks->file_number + reader->headers;
}

static void begin(void *clocks, struct model *model)
{
    (void)model;
    MUST_PUSH(&((struct clocks *)clocks)->processes, struct process_clock);
}

static bool take_item(void *state, const struct model *model, const struct item *item,
                      const struct decoded *decoded)
{
    (void)model, (void)decoded;
    struct clocks *clocks = state;
    if (item->kind == ITEM_NOTE)
        must_put(&clocks->by_header, header_key(clocks, &item->labels->packets),
                 process_count(clocks));
    return true;
}

// Only these need every rank to have started before any can end.
static bool involves_all(const char *kernel)
{
    return strstr(kernel, "AllReduce") || strstr(kernel, "AllGather") ||
           strstr(kernel, "ReduceScatter");
}

static void take_event(void *clocks, const struct model *model, const struct activity *launch)
{
    (void)model;
    struct process_clock *process = process_at(clocks, process_count(clocks) - 1);
    if (!(launch->flags & IS_COLLECTIVE) || !involves_all(launch->name))
        return;
    process->collective_count++;
    if (launch->timing && process->collectives.size < MOST_COLLECTIVES * sizeof(struct collective))
        *MUST_PUSH(&process->collectives, struct collective) = (struct collective){
            process->collective_count, hash_text(launch->name, strlen(launch->name)),
            launch->timing->start_ns, launch->timing->end_ns};
}

static void end(void *clocks, struct model *model)
{
    struct process_clock *process = process_at(clocks, process_count(clocks) - 1);
    process->facts = *model->process;
    process->facts.path = NULL;
    process->facts.devices = (struct buffer){0};
    // Without every call from the first on, a collective's number is unknown.
    const struct total *all = &model->catalog->all_calls;
    if (all->dropped || all->unrecorded ||
        process->facts.recorded_from_ns > process->facts.start_ns)
        process->collectives.size = 0;
}

struct pass clocks_pass(struct clocks *clocks)
{
    return (struct pass){clocks, READS_EVENTS, false, begin, take_item, take_event, .end = end};
}

bool are_on_one_clock(const struct process_facts *a, const struct process_facts *b)
{
    return a->boot_id[0] && b->boot_id[0] ? strcmp(a->boot_id, b->boot_id) == 0
                                          : strcmp(a->host, b->host) == 0;
}

// Each collective that both timed overlapped itself, which bounds the shift from both sides. If the
// bounds cross, the two were not in the same collectives.
static void bound_shift(const struct process_clock *known, struct process_clock *process)
{
    int64_t least = INT64_MIN, most = INT64_MAX;
    size_t at = 0, count = BUFFER_COUNT(&known->collectives, struct collective), matches = 0;
    BUFFER_FOR_EACH(const struct collective, ours, &process->collectives) {
        const struct collective *theirs = BUFFER_ITEMS(&known->collectives, struct collective);
        while (at < count && theirs[at].ordinal < ours->ordinal)
            at++;
        if (at == count || theirs[at].ordinal != ours->ordinal ||
            theirs[at].name_hash != ours->name_hash)
            continue;
        int64_t low = (int64_t)(theirs[at].start_ns - ours->end_ns - TIMING_ERROR_NS);
        int64_t high = (int64_t)(theirs[at].end_ns - ours->start_ns + TIMING_ERROR_NS);
        least = low > least ? low : least;
        most = high < most ? high : most;
        matches++;
    }
    uint64_t error_ns = ((uint64_t)most - (uint64_t)least + 1) / 2;
    if (matches < 3 || least > most ||
        (process->alignment == ALIGNED_BY_COLLECTIVES && error_ns >= process->error_ns))
        return;
    process->shift_ns = (int64_t)((uint64_t)least + error_ns);
    process->error_ns = error_ns;
    process->alignment = ALIGNED_BY_COLLECTIVES;
}

static void align(const struct clocks *clocks, struct process_clock *process)
{
    const struct process_facts *reference = &process_at(clocks, clocks->reference)->facts;
    if (are_on_one_clock(reference, &process->facts))
        return;
    bool has_wall = reference->wall_ns && process->facts.wall_ns;
    process->alignment = has_wall ? ALIGNED_BY_WALL_CLOCK : ALIGNED_BY_FIRST_CALLS;
    process->shift_ns = (int64_t)(reference->start_ns - process->facts.start_ns +
                                  (has_wall ? process->facts.wall_ns - reference->wall_ns : 0));
    BUFFER_FOR_EACH(const struct process_clock, known, &clocks->processes)
        if (are_on_one_clock(reference, &known->facts))
            bound_shift(known, process);
}

static bool is_better(const struct process_clock *a, const struct process_clock *b)
{
    return a->alignment < b->alignment ||
           (a->alignment == b->alignment && a->error_ns < b->error_ns);
}

// The earliest is the reference, so that no time is moved below zero.
void clocks_align(struct clocks *clocks)
{
    for (size_t i = 0; i < process_count(clocks); i++)
        if (process_at(clocks, i)->facts.wall_ns - 1 <
            process_at(clocks, clocks->reference)->facts.wall_ns - 1)
            clocks->reference = i;
    BUFFER_FOR_EACH(struct process_clock, process, &clocks->processes)
        align(clocks, process);
    // Processes of one machine must move together.
    BUFFER_FOR_EACH(struct process_clock, process, &clocks->processes) {
        const struct process_clock *best = NULL;
        BUFFER_FOR_EACH(const struct process_clock, other, &clocks->processes)
            if (are_on_one_clock(&other->facts, &process->facts) &&
                (!best || is_better(other, best)))
                best = other;
        process->shift_ns = best->shift_ns;
        process->error_ns = best->error_ns;
        process->alignment = best->alignment;
    }
}

size_t clocks_process_at(const struct clocks *clocks, const struct packet_reader *reader)
{
    return (map_get(&clocks->by_header, header_key(clocks, reader)) ?: 1) - 1;
}

void clocks_free(struct clocks *clocks)
{
    BUFFER_FOR_EACH(struct process_clock, process, &clocks->processes)
        buffer_free(&process->collectives);
    buffer_free(&clocks->processes);
    map_free(&clocks->by_header);
}
