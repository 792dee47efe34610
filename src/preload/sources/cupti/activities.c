#include "preload/sources/cupti/activities.h"

#include "base/memory.h"
#include "preload/sources/cupti/library.h"
#include "preload/sources/cupti/records.h"
#include "preload/sources/timing/poller/reading.h"

#include <stdlib.h>

enum {
    CORRELATIONS = 1 << 18
};

struct joined {
    struct work_record work;
    uint32_t burst;
};

struct batch {
    struct buffer joined;
    uint64_t to_our_clock, newest_operation;
    bool is_sampled;
};

static uint64_t *operation_numbers; // By correlation, under the lock.

bool activities_prepare(void)
{
    return (operation_numbers = memory_zeroed(CORRELATIONS * sizeof *operation_numbers));
}

void activities_expect(const struct operation *operation)
{
    operation_numbers[operation->correlation % CORRELATIONS] = operation->number;
}

static uint8_t memory_kind(uint8_t kind, uint8_t *host_memory)
{
    if (kind != ACTIVITY_PAGEABLE && kind != ACTIVITY_PINNED)
        return kind == ACTIVITY_ARRAY ? API_MEMORY_ARRAY : API_MEMORY_DEVICE;
    if (*host_memory != HOST_PAGEABLE)
        *host_memory = kind == ACTIVITY_PINNED ? HOST_PINNED : HOST_PAGEABLE;
    return API_MEMORY_HOST;
}

// These two return the record's correlation.
static uint32_t read_kernel(const struct activity_kernel *kernel, struct work_record *work)
{
    *work = (struct work_record){kernel->start, kernel->end, .kind = WORK_KERNEL,
                                 .is_in_graph = kernel->graph_node != 0,
                                 .name = kernel->name ? names_add(kernel->name) : 0};
    memcpy(work->kernel.grid, kernel->grid, sizeof kernel->grid);
    memcpy(work->kernel.block, kernel->block, sizeof kernel->block);
    work->kernel.shared_bytes = kernel->static_shared + kernel->dynamic_shared;
    work->kernel.registers = kernel->registers;
    return kernel->correlation;
}

static uint32_t read_transfer(const struct activity_transfer *transfer, struct work_record *work)
{
    bool is_peer = transfer->kind == ACTIVITY_PEER_COPY;
    const uint32_t *node = is_peer ? transfer->peer.graph_node : transfer->own.graph_node;
    *work = (struct work_record){transfer->start, transfer->end,
                                 .kind = transfer->kind == ACTIVITY_FILL ? WORK_FILL : WORK_COPY,
                                 .is_in_graph = node[0] || node[1],
                                 .copy.asked.bytes = transfer->bytes};
    if (work->kind == WORK_COPY) {
        work->copy.source = memory_kind(transfer->source_memory, &work->copy.host_memory);
        work->copy.target = memory_kind(transfer->target_memory, &work->copy.host_memory);
    }
    return is_peer ? transfer->peer.correlation : transfer->own.correlation;
}

// Where events cannot time a graph's launch, it lasts from its first node to its last.
static void span_graph(struct batch *batch, struct operation *launch,
                       const struct work_record *node)
{
    struct work_record *whole = &launch->work;
    whole->start_ns = min_u64(whole->start_ns ?: UINT64_MAX, node->start_ns);
    whole->end_ns = max_u64(whole->end_ns, node->end_ns);
    whole->is_exact = true;
    if (++launch->nodes_seen == outline_at(graph_launch_at(whole->graph).outline)->runs)
        buffer_append(&batch->joined, &(struct joined){*whole, launch->burst},
                      sizeof(struct joined));
}

// False for work with no traced call: the driver's own, or so old that its entry was reused.
static bool join_to_call(struct batch *batch, struct work_record work, uint32_t correlation)
{
    gpu_lock();
    struct operation *operation = operation_numbered(operation_numbers[correlation % CORRELATIONS]);
    bool is_known = operation && operation->correlation == correlation;
    if (is_known) {
        work.stream = operation->work.stream;
        work.launch = operation->work.launch;
        work.graph = operation->work.graph;
        if (!work.is_in_graph)
            work.waiter = operation->work.waiter;
        if (work.kind == WORK_COPY && operation->work.kind == WORK_COPY) {
            work.copy.asked.source = operation->work.copy.asked.source;
            work.copy.asked.target = operation->work.copy.asked.target;
        }
        buffer_append(&batch->joined, &(struct joined){work, operation->burst},
                      sizeof(struct joined));
        if (work.is_in_graph && !operation->end_event)
            span_graph(batch, operation, &work);
        batch->newest_operation = max_u64(batch->newest_operation, operation->number);
    }
    gpu_unlock();
    return is_known;
}

static void read_chunk(struct batch *batch, struct chunk *chunk)
{
    for (void *record = NULL; (record = library_next_record(chunk, record));) {
        uint32_t kind = *(const uint32_t *)record;
        if (kind != ACTIVITY_KERNEL && kind != ACTIVITY_COPY && kind != ACTIVITY_FILL &&
            kind != ACTIVITY_PEER_COPY)
            continue;
        struct work_record work;
        uint32_t correlation =
            kind == ACTIVITY_KERNEL ? read_kernel(record, &work) : read_transfer(record, &work);
        bool has_times = work.end_ns;
        work.is_exact = true;
        work.start_ns += batch->to_our_clock;
        work.end_ns += batch->to_our_clock;
        // A node is counted by its graph's launch, whatever becomes of its record.
        if (!(has_times && join_to_call(batch, work, correlation)) && !work.is_in_graph &&
            !batch->is_sampled)
            thread_count_lost_events(1);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct joined *a = left, *b = right;
    return (a->work.start_ns > b->work.start_ns) - (a->work.start_ns < b->work.start_ns);
}

uint64_t activities_emit(bool is_sampled)
{
    struct batch batch = {.is_sampled = is_sampled};
    for (struct chunk *chunk = library_take_chunks(&batch.to_our_clock), *next; chunk;
         chunk = next) {
        next = chunk->next;
        read_chunk(&batch, chunk);
        memory_free(chunk);
    }
    // CUPTI keeps no order, and work that came late would be taken to overlap.
    if (batch.joined.size)
        qsort(batch.joined.data, BUFFER_COUNT(&batch.joined, struct joined), sizeof(struct joined),
              compare_starts);
    BUFFER_FOR_EACH(const struct joined, each, &batch.joined)
        reading_emit_exact(&each->work, each->burst);
    buffer_free(&batch.joined);
    return batch.newest_operation;
}
