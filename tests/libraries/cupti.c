// A simulated CUPTI. Like the real one it numbers every call to the (simulated) driver, cutrace's
// own included, and reports only the domains and kinds that were enabled. The records, and so
// their times, come from the program under test, through the sim_cupti_ functions.
#include "api/api.h"
#include "preload/sources/cupti/records.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    ERROR_NO_MORE_RECORDS = 12,
    ERROR_MULTIPLE_SUBSCRIBERS = 39,
    FLUSH_FORCED = 1,
    MOST_RECORDS = 64,
    RECORDS_IN_A_BUFFER = 3
};
// Its clock is far from cutrace's, so a time that is not converted cannot pass for right.
#define CLOCK_OFFSET_NS (1000000 * NS_PER_SECOND)

union activity {
    uint32_t kind;
    struct activity_kernel kernel;
    struct activity_transfer transfer;
};

typedef void call_watcher(void *data, int domain, uint32_t id, const struct callback_data *call);
typedef void buffer_giver(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_taker(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                          size_t used);

static call_watcher *_Atomic watcher;
static _Atomic unsigned finalizations;
static __thread bool is_at_exit;
static buffer_giver *give;
static buffer_taker *take;
static _Atomic uint64_t enabled_kinds, enabled_domains;
static _Atomic uint32_t correlations;
static __thread uint32_t last_work;

static union activity records[MOST_RECORDS];
static size_t record_count, drops_before_buffers, drops_after_buffers;
static _Atomic size_t dropped;
static _Atomic bool needs_force, is_ready;

#define DEFINE(type, name, ...)                                                                    \
    type name(__VA_ARGS__);                                                                        \
    type name(__VA_ARGS__)

static void number_call(const struct api_function *function)
{
    struct callback_data call = {CALLBACK_ON_ENTRY, .correlation = ++correlations};
    if (function->effect >= API_ENQUEUES_KERNEL && function->effect <= API_ENQUEUES_FILL)
        last_work = call.correlation;
    call_watcher *current = watcher;
    for (; current && enabled_domains >> CALLBACKS_OF_DRIVER & 1 && call.site < 2; call.site++) {
        is_at_exit = call.site != CALLBACK_ON_ENTRY;
        current(NULL, CALLBACKS_OF_DRIVER, 0, &call);
    }
    is_at_exit = false;
}

DEFINE(int, cuptiSubscribe, void **subscriber, call_watcher *given)
{
    if (watcher)
        return ERROR_MULTIPLE_SUBSCRIBERS;
    *subscriber = &watcher;
    watcher = given;
    void (*watch)(void (*)(const struct api_function *)) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "sim_watch_calls");
    watch(number_call);
    return 0;
}

DEFINE(int, cuptiUnsubscribe, void)
{
    enabled_domains = 0;
    watcher = NULL;
    return 0;
}

// The manual asks for the end of a call, with nothing left to flush. A graph that is still running
// would fault. Like the real one, it calls the driver as a program does.
DEFINE(int, cuptiFinalize, void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    unsigned long (*running_graphs)(void) = dlsym(driver, "sim_running_graphs");
    int (*count_devices)(int *count) = dlsym(driver, "cuDeviceGetCount");
    if (!is_at_exit || enabled_kinds || running_graphs() || count_devices(&(int){0}))
        abort();
    finalizations++;
    return cuptiUnsubscribe();
}

DEFINE(unsigned, sim_cupti_finalizations, void)
{
    return finalizations;
}

DEFINE(bool, sim_cupti_is_recording, void)
{
    return enabled_kinds && enabled_domains;
}

DEFINE(int, cuptiActivityDisable, int kind)
{
    enabled_kinds &= ~(UINT64_C(1) << kind);
    return 0;
}

DEFINE(int, cuptiEnableDomain, uint32_t is_on, void *subscriber, int domain)
{
    enabled_domains |= (uint64_t)(is_on && subscriber == &watcher) << domain;
    return 0;
}

DEFINE(int, cuptiActivityEnable, int kind)
{
    enabled_kinds |= UINT64_C(1) << kind;
    return 0;
}

DEFINE(int, cuptiActivityRegisterCallbacks, buffer_giver *giver, buffer_taker *taker)
{
    give = giver;
    take = taker;
    return 0;
}

DEFINE(int, cuptiGetTimestamp, uint64_t *ns)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    *ns = (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec + CLOCK_OFFSET_NS;
    return 0;
}

DEFINE(int, cuptiActivityFlushAll, uint32_t flags)
{
    if (!is_ready || (needs_force && flags != FLUSH_FORCED))
        return 0;
    dropped += drops_before_buffers;
    for (size_t first = 0; first < record_count; first += RECORDS_IN_A_BUFFER) {
        uint8_t *buffer;
        size_t size, most_records;
        size_t used = min_u64(record_count - first, RECORDS_IN_A_BUFFER) * sizeof *records;
        give(&buffer, &size, &most_records);
        if (size < used)
            abort();
        memcpy(buffer, &records[first], used);
        take(NULL, 0, buffer, size, used);
    }
    dropped += drops_after_buffers;
    record_count = 0;
    is_ready = false;
    return 0;
}

DEFINE(int, cuptiActivityGetNextRecord, uint8_t *buffer, size_t used, uint8_t **record)
{
    *record = *record ? *record + sizeof *records : buffer;
    return *record < buffer + used ? 0 : ERROR_NO_MORE_RECORDS;
}

DEFINE(int, cuptiActivityGetNumDroppedRecords, void *context, uint32_t stream, size_t *count)
{
    (void)context, (void)stream;
    *count = atomic_exchange(&dropped, 0);
    return 0;
}

// The correlation of this thread's last launch, copy or fill.
DEFINE(uint32_t, sim_cupti_last_work, void)
{
    return last_work;
}

static void add(const union activity *record)
{
    if (enabled_kinds >> record->kind & 1)
        records[record_count++] = *record;
}

// These take times on CLOCK_BOOTTIME, and zero for work that never finished.
static uint64_t own_time(uint64_t ns)
{
    return ns ? ns + CLOCK_OFFSET_NS : 0;
}

DEFINE(void, sim_cupti_add_kernel, uint32_t correlation, uint64_t start_ns, uint64_t end_ns,
       uint32_t graph_node, const char *name)
{
    static char names[MOST_RECORDS][32];
    snprintf(names[record_count], sizeof *names, "%s", name);
    add(&(union activity){.kernel = {ACTIVITY_KERNEL, .registers = 33, .start = own_time(start_ns),
                                     .end = own_time(end_ns), .grid = {2, 3, 4}, .block = {5, 6, 7},
                                     .static_shared = 100, .dynamic_shared = 20,
                                     .correlation = correlation, .name = names[record_count],
                                     .graph_node = graph_node}});
}

DEFINE(void, sim_cupti_add_transfer, uint32_t correlation, uint64_t start_ns, uint64_t end_ns,
       uint32_t graph_node, uint32_t kind, uint32_t bytes, uint8_t source, uint8_t target)
{
    union activity record = {.transfer = {kind, .source_memory = source, .target_memory = target,
                                          .bytes = bytes, .start = own_time(start_ns),
                                          .end = own_time(end_ns)}};
    bool is_peer = kind == ACTIVITY_PEER_COPY;
    *(is_peer ? &record.transfer.peer.correlation : &record.transfer.own.correlation) = correlation;
    *(is_peer ? record.transfer.peer.graph_node : record.transfer.own.graph_node) = graph_node;
    add(&record);
}

// A kind that only another client would have enabled.
DEFINE(void, sim_cupti_add_foreign, uint32_t kind)
{
    records[record_count++] = (union activity){.kind = kind};
}

// The next flush, or the next forced one, hands all the records over, with these counts of drops.
DEFINE(void, sim_cupti_release, bool only_if_forced, uint32_t drops_before, uint32_t drops_after)
{
    drops_before_buffers = drops_before;
    drops_after_buffers = drops_after;
    needs_force = only_if_forced;
    is_ready = true;
}

DEFINE(bool, sim_cupti_holds_records, void)
{
    return is_ready;
}
