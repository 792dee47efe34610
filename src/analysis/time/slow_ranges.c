#include "analysis/time/slow_ranges.h"

#include <stdio.h>

enum {
    MOST_KINDS = 1 << 10,
    // With fewer, none is slow beside the others.
    LEAST_INSTANCES = 5
};

struct kind {
    uint64_t count, total_ns;
    struct instance {
        uint32_t row;
        uint64_t start_ns, duration_ns;
        struct causes filled;
        struct part seen;
    } longest[SLOW_INSTANCES];
};

static struct kind *kind_for(struct slow_ranges *ranges, const char *name)
{
    uint64_t key = totals_key_of_pattern(name), position = map_get(&ranges->positions, key);
    if (!position && ranges->positions.count < MOST_KINDS) {
        MUST_PUSH(&ranges->kinds, struct kind);
        must_put(&ranges->positions, key, position = ranges->positions.count + 1);
    }
    return position ? &BUFFER_ITEMS(&ranges->kinds, struct kind)[position - 1] : NULL;
}

static struct instance describe(const struct model *model, const struct event *end,
                                uint64_t start_ns)
{
    // Both only fill caches.
    struct model *caching = (struct model *)model;
    struct instance instance = {
        end->row, start_ns, end->time_ns - start_ns,
        .filled = host_split(host_thread(&caching->host, end->tid), start_ns, end->time_ns)};
    struct verdicts verdicts;
    samples_judge(model_sample_context(caching), end->tid, start_ns, end->time_ns, &verdicts);
    for (size_t i = 0; i < verdicts.count; i++)
        if (verdicts.each[i].share > instance.seen.share)
            instance.seen = verdicts.each[i];
    return instance;
}

static void take_event(void *state, const struct model *model, const struct activity *activity)
{
    struct slow_ranges *ranges = state;
    const struct event *edge = activity->event;
    if (edge->kind == EVENT_OF_RANGE_START)
        must_put(&ranges->starts, edge->range_key, edge->time_ns + 1);
    if (edge->kind != EVENT_OF_RANGE_END)
        return;
    uint64_t start_ns = map_get(&ranges->starts, edge->range_key) - 1;
    map_remove(&ranges->starts, edge->range_key);
    struct kind *kind =
        kind_for(ranges, catalog_row(model->catalog, TABLE_RANGES, edge->row)->name);
    if (!kind || !edge->tid || start_ns > edge->time_ns || (edge->flags & IS_UNFINISHED))
        return;
    kind->count++;
    kind->total_ns += edge->time_ns - start_ns;
    struct instance *shortest = kind->longest;
    for (size_t i = 1; i < SLOW_INSTANCES; i++)
        shortest =
            kind->longest[i].duration_ns < shortest->duration_ns ? &kind->longest[i] : shortest;
    if (edge->time_ns - start_ns > shortest->duration_ns)
        *shortest = describe(model, edge, start_ns);
}

static void release(void *state, struct model *model)
{
    (void)model;
    struct slow_ranges *ranges = state;
    map_free(&ranges->starts);
    buffer_free(&ranges->kinds);
    map_free(&ranges->positions);
}

struct pass slow_ranges_pass(struct slow_ranges *ranges)
{
    return (struct pass){ranges, READS_EVENTS, .event = take_event, .release = release};
}

void slow_ranges_conclude(const struct slow_ranges *ranges, const struct model *model,
                          struct buffer *list)
{
    BUFFER_FOR_EACH(const struct kind, kind, &ranges->kinds) {
        for (size_t i = 0; kind->count >= LEAST_INSTANCES && i < SLOW_INSTANCES; i++) {
            const struct instance *each = &kind->longest[i];
            if (!each->duration_ns)
                continue;
            struct slow_range *slow = MUST_PUSH(list, struct slow_range);
            *slow = (struct slow_range){.pid = model->process->pid,
                                        each->start_ns - model->process->start_ns,
                                        each->duration_ns,
                                        kind->total_ns / kind->count,
                                        each->filled,
                                        each->seen.verdict.doing,
                                        totals_whole(each->seen.share * (double)each->duration_ns)};
            snprintf(slow->name, sizeof slow->name, "%s",
                     catalog_row(model->catalog, TABLE_RANGES, each->row)->name);
            place_frames_set(slow->frames, stacks_resolve(model->stacks, each->seen.verdict.stack));
        }
    }
    slow_ranges_prune(list);
}

static int compare_ranges(const void *a, const void *b)
{
    const struct slow_range *first = a, *second = b;
    return (first->duration_ns < second->duration_ns) - (first->duration_ns > second->duration_ns)
           ?: (first->pid > second->pid) - (first->pid < second->pid)
           ?: (first->at_ns > second->at_ns) - (first->at_ns < second->at_ns)
           ?: strcmp(first->name, second->name);
}

void slow_ranges_prune(struct buffer *list)
{
    BUFFER_SORT(list, struct slow_range, compare_ranges);
    struct map counts = {0};
    size_t kept = 0;
    BUFFER_FOR_EACH(const struct slow_range, slow, list) {
        uint64_t key = totals_key_of_pattern(slow->name), count = map_get(&counts, key);
        must_put(&counts, key, count + 1);
        if (count < SLOW_INSTANCES && kept < MAX_SLOW_RANGES)
            BUFFER_ITEMS(list, struct slow_range)[kept++] = *slow;
    }
    list->size = kept * sizeof(struct slow_range);
    map_free(&counts);
}
