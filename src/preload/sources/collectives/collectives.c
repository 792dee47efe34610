#include "preload/sources/collectives/collectives.h"

#include "base/os/clock.h"
#include "base/os/shield.h"
#include "preload/hook/abi.h"
#include "preload/session/session.h"
#include "preload/session/thread.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/collectives/communicators.h"
#include "preload/sources/timing/timing.h"

#include <errno.h>

// NCCL's own numbers for its schemas. It keeps them from one release to the next.
enum schema {
    FIRST_SCHEMA = 1 << 24,
    INIT_RANK = 0,
    INIT_ALL = 1,
    DESTROY = 2,
    ALL_GATHER = 4,
    ALL_REDUCE,
    BROADCAST,
    REDUCE_SCATTER,
    REDUCE,
    SEND,
    RECEIVE,
    INIT_RANK_CONFIG,
    INIT_RANK_SCALABLE,
    SPLIT,
    ALL_TO_ALL = 16,
    GATHER,
    SCATTER,
    SCHEMA_COUNT
};

// Before NCCL 2.25 these lack the communicator, and so have other sizes.
struct operation_payload {
    uint64_t communicator, bytes;
    int32_t peer;
};

struct init_payload {
    uint64_t communicator;
    int32_t size, rank, device;
};

struct split_payload {
    uint64_t communicator, parent;
    int32_t parent_size, parent_rank, device, colour, key;
};

static const struct {
    uint8_t kind, size;
} operations[SCHEMA_COUNT] = {
    [ALL_GATHER] = {COLLECTIVE_ALL_GATHER, 16}, [ALL_REDUCE] = {COLLECTIVE_ALL_REDUCE, 24},
    [BROADCAST] = {COLLECTIVE_BROADCAST, 24},   [REDUCE_SCATTER] = {COLLECTIVE_REDUCE_SCATTER, 24},
    [REDUCE] = {COLLECTIVE_REDUCE, 24},         [SEND] = {COLLECTIVE_SEND, 24},
    [RECEIVE] = {COLLECTIVE_RECEIVE, 24},       [ALL_TO_ALL] = {COLLECTIVE_ALL_TO_ALL, 16},
    [GATHER] = {COLLECTIVE_GATHER, 24},         [SCATTER] = {COLLECTIVE_SCATTER, 24}};

enum {
    SIZE_BITS = 1 << 12
};

static THREAD_LOCAL struct {
    unsigned ranges, groups; // That are open.
    bool is_ending_group, has_leader;
    uint64_t group;
    // While a capture may be open, only the launch shows whether these run now.
    struct buffer held;
} thread;

static _Atomic uint64_t groups_begun;
static _Atomic uint64_t known_sizes[SIZE_BITS / 64];

static bool is_wanted(void)
{
    return session_settings()->collectives != COLLECTIVES_OFF && session_pool() && !shield_is_up();
}

static bool is_new_size(uint32_t series, uint64_t bytes)
{
    uint64_t key = hash_integer(bytes * MAX_SERIES + series) % SIZE_BITS, bit = UINT64_C(1)
                                                                                << key % 64;
    return !(known_sizes[key / 64] & bit) && !(atomic_fetch_or(&known_sizes[key / 64], bit) & bit);
}

// It sets the record's number, and returns whether all ranks time that one.
static bool record(struct collective_record *record)
{
    struct collective_log *log = &session_pool()->collectives;
    struct series_row *series = &log->series[record->series];
    struct communicator_row *communicator = &log->communicators[series->communicator];
    record->sequence = atomic_fetch_add(&series->count, record->count) + record->count;
    if (!collective_has_peer(series->kind))
        record->sequence =
            atomic_fetch_add(&communicator->collectives, record->count) + record->count;
    series->bytes += record->count * record->bytes;
    atomic_store_explicit(&series->last_sequence, record->sequence, memory_order_relaxed);
    atomic_store_explicit(&series->last_bytes, record->bytes, memory_order_relaxed);
    atomic_store_explicit(&series->last_ticks, clock_ticks(), memory_order_relaxed);
    atomic_store_explicit(&series->last_stack, record->stack, memory_order_relaxed);
    thread_emit(RECORD_COLLECTIVE, 0, record, sizeof *record);
    return collective_is_chosen(communicator->id, record->sequence);
}

// A model's layers repeat their collectives, and a replay writes one record for all that are alike.
static void add_alike(struct buffer *list, struct replayed_collectives next)
{
    BUFFER_FOR_EACH(struct replayed_collectives, known, list) {
        if (known->series == next.series && known->bytes == next.bytes) {
            known->count += next.count;
            return;
        }
    }
    buffer_append(list, &next, sizeof next);
}

static void enter(enum collective_kind kind, const struct operation_payload *payload)
{
    const struct series_row *row = communicators_series(
        payload->communicator, kind, collective_has_peer(kind) ? payload->peer : 0);
    if (!row) {
        thread_count_lost_events(1);
        return;
    }
    uint16_t series = (uint16_t)(row - session_pool()->collectives.series);
    if (UNLIKELY(capture_may_be_open())) {
        shield_raise();
        add_alike(&thread.held, (struct replayed_collectives){payload->bytes, 1, .series = series});
        shield_lower();
        return;
    }
    struct collective_record entered = {
        .bytes = payload->bytes, .count = 1, .series = series, .joins_group = thread.has_leader};
    if (UNLIKELY(is_new_size(series, payload->bytes)))
        entered.stack = observed_stack(&(struct observed_call){.origin = ABI_CALLER_ORIGIN()});
    if (record(&entered) && !thread.has_leader)
        timing_demand(true);
    thread.has_leader = true;
}

static void describe(const struct nvtx_payload *payload)
{
    const struct init_payload *init = payload->bytes;
    const struct split_payload *split = payload->bytes;
    uint64_t schema = payload->schema - FIRST_SCHEMA,
             group = thread.groups ? thread.group : ++groups_begun;
    bool is_init =
        schema == INIT_RANK || schema == INIT_RANK_CONFIG || schema == INIT_RANK_SCALABLE;
    if (is_init && payload->size == sizeof *init)
        communicators_join(init->communicator,
                           (struct membership){.size = init->size, init->rank, .local_ranks = 1},
                           group);
    else if (schema == INIT_ALL && payload->size == offsetof(struct init_payload, device))
        communicators_join(
            init->communicator,
            (struct membership){.size = init->size, .local_ranks = (uint32_t)init->size}, group);
    else if (schema == SPLIT && payload->size == sizeof *split)
        communicators_join(split->communicator,
                           (struct membership){split->parent, split->parent_size,
                                               split->parent_rank, split->key, 1},
                           group);
    else if (schema == DESTROY && payload->size == sizeof *init)
        communicators_confirm(init->communicator, init->size, init->rank);
}

static void take_payload(const struct nvtx_payload *payload)
{
    if (!payload || !payload->bytes || !is_wanted())
        return;
    int saved_errno = errno;
    uint64_t schema = payload->schema - FIRST_SCHEMA;
    const struct operation_payload *operation = payload->bytes;
    if (schema >= SCHEMA_COUNT || !operations[schema].size)
        describe(payload);
    else if (payload->size == operations[schema].size && operation->communicator)
        enter(operations[schema].kind, operation);
    errno = saved_errno;
}

void collectives_push(const char *name, const struct nvtx_payload *payload)
{
    if (thread.ranges++ == 0 && !payload) {
        thread.is_ending_group = strcmp(name, "ncclGroupEnd") == 0;
        if (strcmp(name, "ncclGroupStart") == 0 && thread.groups++ == 0)
            thread.group = ++groups_begun;
    }
    take_payload(payload);
}

static COLD_CODE void release_held(void)
{
    shield_raise();
    BUFFER_FOR_EACH(const struct replayed_collectives, held, &thread.held)
        if (session_pool())
            record(&(struct collective_record){
                .bytes = held->bytes, held->count, .series = held->series, true});
    buffer_free(&thread.held);
    shield_lower();
}

// NCCL launches at the end of the outermost group, or else of the call.
void collectives_pop(const struct nvtx_payload *payload)
{
    take_payload(payload);
    if (!thread.ranges || --thread.ranges)
        return;
    thread.groups -= thread.is_ending_group && thread.groups;
    thread.is_ending_group = false;
    if (thread.groups)
        return;
    timing_demand(false);
    thread.has_leader = false;
    if (UNLIKELY(thread.held.data))
        release_held();
}

arena_id collectives_take_captured(void)
{
    if (!thread.held.size || !thread.ranges)
        return 0;
    arena_id captured = intern(thread.held.data, thread.held.size, STACKS_ARENA_LIMIT);
    thread.held.size = 0;
    return captured;
}

void collectives_list(struct buffer *list, arena_id captured, stack_id stack)
{
    const struct replayed_collectives *each = interned_bytes(captured);
    for (size_t i = 0; i < interned_at(captured)->size / sizeof *each; i++)
        add_alike(list, (struct replayed_collectives){each[i].bytes, each[i].count, each[i].series,
                                                      .stack = stack});
}

void collectives_replay(const struct buffer *list)
{
    BUFFER_FOR_EACH(const struct replayed_collectives, each, list)
        record(&(struct collective_record){.bytes = each->bytes,
                                           each->count,
                                           (stack_id)each->stack,
                                           each->series,
                                           .joins_group = (const uint8_t *)each > list->data,
                                           .is_in_graph = true});
}

static void after_fork(void)
{
    memset(&thread, 0, sizeof thread);
    communicators_forget();
}

const struct source collectives_source = {.after_fork = after_fork};
