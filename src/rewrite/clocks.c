#include "rewrite/clocks.h"

enum {
    MOST_COLLECTIVES = 2048,
    LEAST_MATCHES = 3,
    // How far off a time from events can be.
    TIMING_ERROR_NS = 10000
};

struct collective {
    uint64_t key; // The same on every rank.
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
    return entries_take_item(&clocks->entries, item);
}

// For traces without communicators. Only these need every rank to have started before any can end.
static bool involves_all(const char *kernel)
{
    return strstr(kernel, "AllReduce") || strstr(kernel, "AllGather") ||
           strstr(kernel, "ReduceScatter");
}

static void take_event(void *clocks, const struct model *model, const struct activity *launch)
{
    (void)model;
    struct process_clock *process = process_at(clocks, process_count(clocks) - 1);
    if (launch->event->kind == EVENT_OF_CALL)
        entries_take_call(&((struct clocks *)clocks)->entries, launch);
    if (!(launch->flags & IS_COLLECTIVE) || !involves_all(launch->name))
        return;
    process->collective_count++;
    if (launch->timing && process->collectives.size < MOST_COLLECTIVES * sizeof(struct collective))
        *MUST_PUSH(&process->collectives, struct collective) = (struct collective){
            process->collective_count + hash_text(launch->name, strlen(launch->name)),
            launch->timing->start_ns, launch->timing->end_ns};
}

static void end(void *clocks, struct model *model)
{
    struct process_clock *process = process_at(clocks, process_count(clocks) - 1);
    process->facts = *model->process;
    process->facts.path = NULL;
    process->facts.devices = (struct buffer){0};
    // Without every call from the first on, a kernel's number is unknown.
    const struct total *all = &model->catalog->all_calls;
    struct rank rank = {0};
    entries_finish(&((struct clocks *)clocks)->entries, model, &rank);
    if (all->dropped || all->unrecorded || rank.memberships.size ||
        process->facts.recorded_from_ns > process->facts.start_ns)
        process->collectives.size = 0;
    BUFFER_FOR_EACH(const struct rank_sample, sample, &rank.samples)
        if (collective_involves_all(sample->kind))
            *MUST_PUSH(&process->collectives, struct collective) =
                (struct collective){channel_hash(sample->channel) + sample->sequence,
                                    sample->start_ns, sample->start_ns + sample->ns};
    process->has_communicators = rank.memberships.size;
    rank_free(&rank);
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

// Collectives on the reference's clock, as the machines that are aligned so far timed them.
struct landmarks {
    struct buffer spans;
    struct map positions;
};

struct landmark {
    int64_t start_ns, end_ns; // Widened by its machine's error.
};

static void add_landmarks(struct landmarks *landmarks, const struct process_clock *process)
{
    int64_t error_ns = (int64_t)process->error_ns + TIMING_ERROR_NS;
    BUFFER_FOR_EACH(const struct collective, own, &process->collectives) {
        struct landmark *known =
            must_row(&landmarks->spans, &landmarks->positions, own->key, sizeof *known);
        struct landmark span = {(int64_t)(own->start_ns + (uint64_t)(process->shift_ns - error_ns)),
                                (int64_t)(own->end_ns + (uint64_t)(process->shift_ns + error_ns))};
        // None can end before the last has begun.
        if (!known->end_ns || span.start_ns > known->start_ns)
            known->start_ns = span.start_ns;
        if (!known->end_ns || span.end_ns < known->end_ns)
            known->end_ns = span.end_ns;
    }
}

struct bounds {
    int64_t least, most;
    size_t matches;
};

// Each collective overlapped itself, which bounds the shift from both sides. Clocks drift, so the
// bounds cross in the end, and only those before that count. Without communicators, a crossing may
// also mean that the two were in different collectives.
static void tighten(struct bounds *bounds, const struct landmarks *landmarks,
                    const struct process_clock *process)
{
    BUFFER_FOR_EACH(const struct collective, own, &process->collectives) {
        uint64_t position = map_get(&landmarks->positions, own->key);
        if (!position)
            continue;
        const struct landmark *known =
            &BUFFER_ITEMS(&landmarks->spans, struct landmark)[position - 1];
        int64_t low = (int64_t)((uint64_t)known->start_ns - own->end_ns),
                high = (int64_t)((uint64_t)known->end_ns - own->start_ns);
        low = low > bounds->least ? low : bounds->least;
        high = high < bounds->most ? high : bounds->most;
        if (low > high) {
            bounds->matches = process->has_communicators ? bounds->matches : 0;
            return;
        }
        *bounds = (struct bounds){low, high, bounds->matches + 1};
    }
}

// Processes of one machine must move together.
static void move_machine(struct clocks *clocks, const struct process_facts *machine,
                         struct process_clock like, struct landmarks *landmarks)
{
    BUFFER_FOR_EACH(struct process_clock, process, &clocks->processes) {
        if (!are_on_one_clock(machine, &process->facts))
            continue;
        process->shift_ns = like.shift_ns;
        process->error_ns = like.error_ns;
        process->alignment = like.alignment;
        if (like.alignment <= ALIGNED_BY_COLLECTIVES)
            add_landmarks(landmarks, process);
    }
}

static bool align_by_collectives(struct clocks *clocks, const struct process_facts *machine,
                                 struct landmarks *landmarks)
{
    struct bounds bounds = {INT64_MIN, INT64_MAX, 0};
    BUFFER_FOR_EACH(const struct process_clock, process, &clocks->processes)
        if (are_on_one_clock(machine, &process->facts))
            tighten(&bounds, landmarks, process);
    uint64_t error_ns = ((uint64_t)bounds.most - (uint64_t)bounds.least + 1) / 2;
    if (bounds.matches >= LEAST_MATCHES)
        move_machine(
            clocks, machine,
            (struct process_clock){.shift_ns = (int64_t)((uint64_t)bounds.least + error_ns),
                                   error_ns,
                                   ALIGNED_BY_COLLECTIVES},
            landmarks);
    return bounds.matches >= LEAST_MATCHES;
}

static struct process_clock guess_shift(const struct process_facts *reference,
                                        const struct process_facts *process)
{
    bool has_wall = reference->wall_ns && process->wall_ns;
    return (struct process_clock){
        .shift_ns = (int64_t)(reference->start_ns - process->start_ns +
                              (has_wall ? process->wall_ns - reference->wall_ns : 0)),
        .alignment = has_wall ? ALIGNED_BY_WALL_CLOCK : ALIGNED_BY_FIRST_CALLS};
}

// The earliest is the reference, so that no time is moved below zero. A machine that shares no
// communicator with it is reached through others.
void clocks_align(struct clocks *clocks)
{
    struct landmarks landmarks = {0};
    struct buffer machines = {0};
    for (size_t i = 0; i < process_count(clocks); i++) {
        process_at(clocks, i)->alignment = ALIGNED_NOT_YET;
        if (process_at(clocks, i)->facts.wall_ns - 1 <
            process_at(clocks, clocks->reference)->facts.wall_ns - 1)
            clocks->reference = i;
    }
    const struct process_facts *reference = &process_at(clocks, clocks->reference)->facts;
    move_machine(clocks, reference, (struct process_clock){.alignment = ALIGNED_EXACTLY},
                 &landmarks);
    BUFFER_FOR_EACH(struct process_clock, process, &clocks->processes) {
        if (process->alignment != ALIGNED_NOT_YET)
            continue;
        move_machine(clocks, &process->facts, guess_shift(reference, &process->facts), &landmarks);
        *MUST_PUSH(&machines, struct process_clock *) = process;
    }
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        BUFFER_FOR_EACH(struct process_clock *const, machine, &machines)
            has_moved |= (*machine)->alignment > ALIGNED_BY_COLLECTIVES &&
                         align_by_collectives(clocks, &(*machine)->facts, &landmarks);
    }
    buffer_free(&machines);
    buffer_free(&landmarks.spans);
    map_free(&landmarks.positions);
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
