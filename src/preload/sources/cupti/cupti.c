#include "preload/sources/cupti/cupti.h"

#include "base/memory.h"
#include "base/message.h"
#include "base/os/clock.h"
#include "preload/session/session.h"
#include "preload/sources/cupti/records.h"
#include "preload/sources/timing/timing.h"

#include <dlfcn.h>
#include <stdlib.h>

#define BUFFER_BYTES (1 * MIB)
#define FLUSH_PERIOD_NS (100 * NS_PER_MS)
enum {
    FLUSH_FORCED = 1,
    CORRELATIONS = 1 << 18
};

struct chunk {
    struct chunk *next;
    size_t used;
    _Alignas(8) uint8_t bytes[];
};

static struct {
    int (*subscribe)(void **subscriber,
                     void (*)(void *, int, uint32_t, const struct callback_data *), void *data);
    int (*unsubscribe)(void *subscriber);
    int (*enable_domain)(uint32_t on, void *subscriber, int domain);
    int (*register_buffers)(void (*)(uint8_t **, size_t *, size_t *),
                            void (*)(void *, uint32_t, uint8_t *, size_t, size_t));
    int (*enable)(int kind);
    int (*flush)(uint32_t flags);
    int (*next_record)(uint8_t *buffer, size_t used, void **record);
    int (*timestamp)(uint64_t *ns);
    int (*take_drops)(void *context, uint32_t stream, size_t *count);
} api;

static _Atomic bool is_active;
static _Atomic(struct chunk *) finished_chunks;
static uint64_t *operation_numbers; // By correlation, under the lock.
static THREAD_LOCAL uint32_t last_correlation;

bool cupti_is_active(void)
{
    return atomic_load(&is_active);
}

uint32_t cupti_last_correlation(void)
{
    return last_correlation;
}

void cupti_expect(const struct operation *operation)
{
    if (operation->work.kind != WORK_EVENT)
        operation_numbers[operation->correlation % CORRELATIONS] = operation->number;
}

// Under the runtime, CUPTI reports the runtime's call and not the driver's.
static void note_call(void *unused, int domain, uint32_t id, const struct callback_data *data)
{
    (void)unused, (void)domain, (void)id;
    if (data->site == CALLBACK_ON_ENTRY)
        last_correlation = data->correlation;
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    struct chunk *chunk = memory_zeroed(sizeof *chunk + BUFFER_BYTES);
    *buffer = chunk ? chunk->bytes : NULL;
    *size = chunk ? BUFFER_BYTES : 0;
    *most_records = 0;
}

// CUPTI starts its count afresh each time that it is asked.
static void count_drops(void *context, uint32_t stream)
{
    size_t count = 0;
    if (api.take_drops(context, stream, &count) == 0)
        thread_count_lost_events(count);
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)size;
    count_drops(context, stream);
    if (!buffer)
        return;
    struct chunk *chunk = (struct chunk *)(buffer - offsetof(struct chunk, bytes));
    chunk->used = used;
    chunk->next = atomic_load(&finished_chunks);
    while (!atomic_compare_exchange_weak(&finished_chunks, &chunk->next, chunk))
        continue;
}

// One that the program has loaded already comes first: two in one process get in each other's way.
static bool load(void)
{
    static const char *const names[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so",
                                        "/usr/local/cuda/lib64/libcupti.so",
                                        "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"};
    void *library = NULL;
    for (size_t i = 0; i < 2 * COUNT_OF(names) && !library; i++)
        library =
            dlopen(names[i % COUNT_OF(names)], RTLD_NOW | (i < COUNT_OF(names) ? RTLD_NOLOAD : 0));
    bool is_whole = library && (api.subscribe = dlsym(library, "cuptiSubscribe")) &&
                    (api.unsubscribe = dlsym(library, "cuptiUnsubscribe")) &&
                    (api.enable_domain = dlsym(library, "cuptiEnableDomain")) &&
                    (api.register_buffers = dlsym(library, "cuptiActivityRegisterCallbacks")) &&
                    (api.enable = dlsym(library, "cuptiActivityEnable")) &&
                    (api.flush = dlsym(library, "cuptiActivityFlushAll")) &&
                    (api.next_record = dlsym(library, "cuptiActivityGetNextRecord")) &&
                    (api.take_drops = dlsym(library, "cuptiActivityGetNumDroppedRecords")) &&
                    (api.timestamp = dlsym(library, "cuptiGetTimestamp"));
    dlerror();
    return is_whole;
}

// Returns CUPTI's error, or 0.
static int subscribe(void)
{
    void *subscriber;
    int error = api.subscribe(&subscriber, note_call, NULL);
    if (error)
        return error;
    error = api.register_buffers(give_buffer, take_buffer) ?: api.enable(ACTIVITY_KERNEL);
    if (error) {
        api.unsubscribe(subscriber);
        return error;
    }
    api.enable(ACTIVITY_COPY);
    api.enable(ACTIVITY_PEER_COPY);
    api.enable(ACTIVITY_FILL);
    api.enable_domain(true, subscriber, CALLBACKS_OF_DRIVER);
    api.enable_domain(true, subscriber, CALLBACKS_OF_RUNTIME);
    return 0;
}

// If CUPTI is missing or taken, this says so, and events time everything.
static void start_if_asked(struct observed_call *observed)
{
    static atomic_flag was_tried = ATOMIC_FLAG_INIT;
    if (session_settings()->gpu != GPU_CUPTI || !observed->call.succeeded ||
        atomic_flag_test_and_set(&was_tried))
        return;
    operation_numbers = memory_zeroed(CORRELATIONS * sizeof *operation_numbers);
    shield_raise();
    bool is_loaded = operation_numbers && load();
    int error = is_loaded ? subscribe() : 0;
    shield_lower();
    if (!is_loaded)
        message_print("cannot load libcupti.so: add its folder to LD_LIBRARY_PATH (timing every "
                      "operation by events instead)");
    else if (error)
        message_print("CUPTI is taken or unusable (its error %d): stop any other profiler (timing "
                      "every operation by events instead)",
                      error);
    atomic_store(&is_active, is_loaded && !error);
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

// False for work with no traced call: the driver's own, or so old that its entry was reused.
static bool join_to_call(struct work_record *work, uint32_t correlation)
{
    gpu_lock();
    const struct operation *operation =
        operation_numbered(operation_numbers[correlation % CORRELATIONS]);
    bool is_known = operation && operation->correlation == correlation;
    if (is_known) {
        work->stream = operation->work.stream;
        work->launch = operation->work.launch;
        if (!work->is_in_graph)
            work->waiter = operation->work.waiter;
        if (work->kind == WORK_COPY && operation->work.kind == WORK_COPY) {
            work->copy.asked.source = operation->work.copy.asked.source;
            work->copy.asked.target = operation->work.copy.asked.target;
        }
    }
    gpu_unlock();
    return is_known;
}

static void read_chunk(struct chunk *chunk, uint64_t to_our_clock, struct buffer *records)
{
    for (void *record = NULL; api.next_record(chunk->bytes, chunk->used, &record) == 0;) {
        uint32_t kind = *(const uint32_t *)record;
        if (kind != ACTIVITY_KERNEL && kind != ACTIVITY_COPY && kind != ACTIVITY_FILL &&
            kind != ACTIVITY_PEER_COPY)
            continue;
        struct work_record work;
        uint32_t correlation =
            kind == ACTIVITY_KERNEL ? read_kernel(record, &work) : read_transfer(record, &work);
        if (!work.end_ns || !join_to_call(&work, correlation)) {
            thread_count_lost_events(1);
            continue;
        }
        work.is_exact = true;
        work.start_ns += to_our_clock;
        work.end_ns += to_our_clock;
        buffer_append(records, &work, sizeof work);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct work_record *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

void cupti_collect(bool is_urgent)
{
    static uint64_t flushed_ns;
    if (!cupti_is_active() || (!is_urgent && clock_now_ns() - flushed_ns < FLUSH_PERIOD_NS))
        return;
    // A forced flush also gives up on work that is unfinished, so it is kept for endings.
    api.flush(is_urgent ? FLUSH_FORCED : 0);
    count_drops(NULL, 0);
    uint64_t theirs = 0, best_gap = UINT64_MAX, to_our_clock = 0;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = clock_now_ns();
        api.timestamp(&theirs);
        flushed_ns = clock_now_ns();
        if (flushed_ns - before < best_gap) {
            best_gap = flushed_ns - before;
            to_our_clock = before + best_gap / 2 - theirs;
        }
    }
    struct buffer records = {0};
    for (struct chunk *chunk = atomic_exchange(&finished_chunks, NULL), *next; chunk;
         chunk = next) {
        next = chunk->next;
        read_chunk(chunk, to_our_clock, &records);
        memory_free(chunk);
    }
    // CUPTI keeps no order, and work that came late would be taken to overlap.
    size_t count = BUFFER_COUNT(&records, struct work_record);
    if (count)
        qsort(records.data, count, sizeof(struct work_record), compare_starts);
    for (size_t i = 0; i < count; i++)
        thread_emit(RECORD_WORK, 0, &BUFFER_ITEMS(&records, struct work_record)[i],
                    sizeof(struct work_record));
    buffer_free(&records);
}

static const struct observer *observer_for(const struct api_function *function)
{
    return function->base == API_cuInit ? OBSERVER(.after = start_if_asked) : NULL;
}

const struct source cupti_source = {.observer_for = observer_for, .admits = timing_admits_thread};
