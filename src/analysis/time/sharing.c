#include "analysis/time/sharing.h"

#include "support/heap.h"

#include <stdlib.h>

// One boot has one clock, whatever its containers call their host. The slices of a MIG card have
// the card's address, but they take no turns.
static uint64_t key_of_gpu(const struct process_facts *process, unsigned device)
{
    const struct device_facts *facts = process_device(process, device);
    if (!facts || !process->boot_id[0] || !facts->pci_bus_id[0] || strstr(facts->name, " MIG "))
        return 0;
    return group_key_fold(hash_text(process->boot_id, strlen(process->boot_id)),
                          hash_text(facts->pci_bus_id, strlen(facts->pci_bus_id)));
}

struct stay stay_on_device(const struct model *model, unsigned device)
{
    const struct process_facts *process = model->process;
    const struct device *on = &model->devices[device];
    struct device_usage usage = device_usage_between(on, 0, UINT64_MAX);
    return (struct stay){
        key_of_gpu(process, device), group_key_fold(hash_integer(process->pid), process->start_ns),
        on->first_ns, on->until_ns, .busy_ns = usage_busy_ns(&usage) + usage_unknown_ns(&usage)};
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

struct edge {
    uint64_t gpu, time_ns;
    size_t stay;
    bool is_start;
};

static int compare_edges(const void *a, const void *b)
{
    const struct edge *first = a, *second = b;
    return compare_numbers(first->gpu, second->gpu)
               ?: compare_numbers(first->time_ns, second->time_ns)
               ?: compare_numbers(first->is_start, second->is_start);
}

// A process that was read twice, as from its trace and from a cut of it, shares nothing with
// itself.
static struct buffer list_edges(const struct buffer *stays)
{
    struct buffer edges = {0};
    struct map seen = {0};
    for (size_t i = 0; i < BUFFER_COUNT(stays, struct stay); i++) {
        const struct stay *stay = &BUFFER_ITEMS(stays, struct stay)[i];
        uint64_t key = group_key_fold(stay->gpu, stay->process);
        if (!stay->gpu || stay->from_ns >= stay->to_ns || map_get(&seen, key))
            continue;
        must_put(&seen, key, 1);
        *MUST_PUSH(&edges, struct edge) = (struct edge){stay->gpu, stay->from_ns, i, true};
        *MUST_PUSH(&edges, struct edge) = (struct edge){stay->gpu, stay->to_ns, i, false};
    }
    map_free(&seen);
    BUFFER_SORT(&edges, struct edge, compare_edges);
    return edges;
}

struct crowd {
    uint64_t count, busy_ns;
    uint64_t crowded_ns; // In which two or more were there.
};

// Those that overlap a stay are all that began before its end, less all that ended before its
// start.
uint64_t stays_compare(struct buffer *stays)
{
    struct buffer edges = list_edges(stays);
    struct crowd *gone_before =
        must_have(calloc(BUFFER_COUNT(stays, struct stay) + 1, sizeof *gone_before));
    struct crowd begun = {0}, gone = {0};
    uint64_t now_ns = 0, all_shared_ns = 0;
    BUFFER_FOR_EACH(const struct edge, edge, &edges) {
        struct stay *stay = &BUFFER_ITEMS(stays, struct stay)[edge->stay];
        struct crowd *before = &gone_before[edge->stay], *joins = edge->is_start ? &begun : &gone;
        gone.crowded_ns += begun.count - gone.count > 1 ? edge->time_ns - now_ns : 0;
        now_ns = edge->time_ns;
        joins->count++;
        joins->busy_ns += stay->busy_ns;
        if (edge->is_start) {
            *before = gone;
            continue;
        }
        stay->others = begun.count - before->count - 1;
        stay->shared_ns = min_u64(min_u64(stay->busy_ns, gone.crowded_ns - before->crowded_ns),
                                  begun.busy_ns - before->busy_ns - stay->busy_ns);
        all_shared_ns += stay->shared_ns;
    }
    free(gone_before);
    buffer_free(&edges);
    return all_shared_ns;
}
