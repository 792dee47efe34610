#include "analysis/model/host.h"

#include "support/heap.h"

#include <stdlib.h>

enum {
    MAX_THREADS = 1024,
    MAX_CONTEXTS = 1 << 16
};

const char *const cause_keys[] = {"host_elsewhere", "blocking_call", "allocation",
                                  "module_load",    "other_stream",  "callback",
                                  "launch_overhead"};
const char *const cause_texts[] = {
    "the host was elsewhere",   "a blocking call", "an allocation or free", "a module load or JIT",
    "a wait on another stream", "a callback",      "launch overhead"};

// Past the limit, the oldest thread makes way.
struct host_thread *host_thread(struct host *host, int tid)
{
    if (LIKELY(host->latest && host->latest->tid == tid))
        return host->latest;
    struct host_thread *thread = as_pointer(map_get(&host->positions, (uint32_t)tid));
    if (thread)
        return host->latest = thread;
    if (host->positions.count < MAX_THREADS) {
        thread = *(void **)must_push(&host->threads, sizeof(void *)) =
            must_have(malloc(sizeof *thread));
    } else {
        thread = BUFFER_ITEMS(&host->threads, void *)[host->next_to_reuse++ % MAX_THREADS];
        map_remove(&host->positions, (uint32_t)thread->tid);
    }
    memset(thread, 0, offsetof(struct host_thread, recent));
    thread->tid = tid;
    thread->device = host->usual_device;
    must_put(&host->positions, (uint32_t)tid, (uintptr_t)thread);
    return host->latest = thread;
}

void host_remember(struct host_thread *thread, const struct event *event, enum cause cause)
{
    struct stretch *last = &thread->recent[(thread->count - 1) % REMEMBERED_CALLS];
    if (thread->count && last->cause == cause && event->time_ns < last->end_ns + PAUSE_NS)
        last->end_ns = max_u64(last->end_ns, event->end_ns);
    else
        thread->recent[thread->count++ % REMEMBERED_CALLS] =
            (struct stretch){event->time_ns, event->end_ns, cause};
}

void host_take_range(struct host *host, const struct event *event)
{
    struct host_thread *thread = host_thread(host, event->tid);
    if (event->kind == EVENT_OF_RANGE_END) {
        thread->depth -= thread->depth > 0;
        return;
    }
    if (thread->depth < REMEMBERED_RANGES)
        thread->ranges[thread->depth] = event->row;
    thread->depth++;
    host->in_range = thread;
}

static void note_context(struct host *host, uint64_t context, unsigned device)
{
    if (context && host->devices.count < MAX_CONTEXTS)
        must_put(&host->devices, context, device + 1);
}

unsigned host_device_of(const struct host *host, const struct host_thread *thread, uint64_t context)
{
    uint64_t device = map_get(&host->devices, context);
    return device ? (unsigned)device - 1 : thread->device;
}

void host_take_context(struct host *host, struct host_thread *thread, const struct event *call)
{
    if (call->effect == API_RETAINS_CONTEXT || call->effect == API_CREATES_CONTEXT)
        note_context(host, call->handle, call->device);
    if (call->effect == API_RETAINS_CONTEXT)
        return;
    if (call->effect == API_POPS_CONTEXT)
        thread->current += REMEMBERED_CONTEXTS - 1;
    else if (call->effect != API_SETS_CONTEXT)
        thread->current++;
    thread->current %= REMEMBERED_CONTEXTS;
    if (call->effect != API_POPS_CONTEXT)
        thread->contexts[thread->current] = call->handle;
    thread->device = host_device_of(host, thread, thread->contexts[thread->current]);
}

void host_learn_device(struct host *host, struct host_thread *thread, unsigned device)
{
    uint64_t context = thread->contexts[thread->current];
    if (UNLIKELY(thread->device != device) && !map_get(&host->devices, context)) {
        thread->device = device;
        note_context(host, context, device);
    }
    host->usual_device = device;
}

uint32_t host_range(const struct host *host, const struct host_thread *thread)
{
    thread = thread->depth ? thread : host->in_range;
    return thread && thread->depth
               ? 1 + thread->ranges[min_u64(thread->depth, REMEMBERED_RANGES) - 1]
               : 0;
}

// A blocking call empties the queue, so the moment that the host needs afterwards is its doing too.
static enum cause cause_of_pause(uint64_t pause_ns, const struct stretch *before)
{
    if (pause_ns >= PAUSE_NS)
        return CAUSE_ELSEWHERE;
    return before && before->cause != CAUSE_CALLBACK ? before->cause : CAUSE_LAUNCHING;
}

struct causes host_split(const struct host_thread *thread, uint64_t from_ns, uint64_t to_ns)
{
    struct causes causes = {{0}};
    for (uint64_t age = 0; to_ns > from_ns; age++) {
        const struct stretch *call =
            age < min_u64(thread->count, REMEMBERED_CALLS)
                ? &thread->recent[(thread->count - 1 - age) % REMEMBERED_CALLS]
                : NULL;
        uint64_t end_ns = min_u64(max_u64(call ? call->end_ns : 0, from_ns), to_ns);
        uint64_t start_ns = min_u64(max_u64(call ? call->start_ns : 0, from_ns), end_ns);
        causes.ns[cause_of_pause(to_ns - end_ns, call)] += to_ns - end_ns;
        if (call)
            causes.ns[call->cause] += end_ns - start_ns;
        to_ns = start_ns;
    }
    return causes;
}

void host_free(struct host *host)
{
    for (size_t i = 0; i < BUFFER_COUNT(&host->threads, void *); i++)
        free(BUFFER_ITEMS(&host->threads, void *)[i]);
    buffer_free(&host->threads);
    map_free(&host->positions);
    map_free(&host->devices);
}
