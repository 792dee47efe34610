#include "reader/sorter.h"

#include "support/heap.h"

// The older half is released when this many wait. That half is more than the library's backlog.
enum {
    MOST_WAITING = 1 << 20
};

// A stretch that is already in order. They are merged through a heap.
struct run {
    uint64_t time_ns;
    uint32_t next, end;
};

static bool is_before(const struct run *a, const struct run *b)
{
    return a->time_ns < b->time_ns || (a->time_ns == b->time_ns && a->next < b->next);
}

static void sift_down(struct run *heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[at]))
            return;
        struct run parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static size_t make_heap(struct sorter *sorter)
{
    struct run *heap = BUFFER_ITEMS(&sorter->runs, struct run);
    size_t count = BUFFER_COUNT(&sorter->runs, struct run);
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    return count;
}

// Adds the event at this position to the last run, or starts one.
static void extend_runs(struct sorter *sorter, uint32_t position)
{
    const struct event *added = BUFFER_ITEMS(&sorter->waiting, struct event) + position;
    if (position && added[-1].time_ns <= added->time_ns)
        ((struct run *)(void *)(sorter->runs.data + sorter->runs.size))[-1].end++;
    else
        *(struct run *)must_push(&sorter->runs, sizeof(struct run)) =
            (struct run){added->time_ns, position, position + 1};
}

static void deliver(const struct sorter *sorter, const struct timed_event *held)
{
    sorter->deliver(sorter->context, &held->event, held->timing.end_ns ? &held->timing : NULL);
}

// The thread's latest call is the timing's own, unless that was dropped or cut away.
static bool join(struct sorter *sorter, const struct event *timed, struct timing timing)
{
    for (uint64_t age = 1; age <= min_u64(sorter->held_count, HELD_EVENTS); age++) {
        struct timed_event *held = &sorter->held[(sorter->held_count - age) % HELD_EVENTS];
        const struct event *call = &held->event;
        if (call->kind != EVENT_OF_CALL || call->tid != timed->tid)
            continue;
        bool is_its_call = call->effect == timed->effect && timed->time_ns <= call->end_ns + 1;
        held->timing = is_its_call ? timing : held->timing;
        return is_its_call;
    }
    return false;
}

static void hold(struct sorter *sorter, const struct event *event)
{
    struct timing timing = {0};
    if (event->kind == EVENT_OF_TIMING) {
        timing = (struct timing){event->work_start_ns, event->end_ns, event->device};
        if (join(sorter, event, timing))
            return;
    }
    struct timed_event *held = &sorter->held[sorter->held_count % HELD_EVENTS];
    if (sorter->held_count++ >= HELD_EVENTS)
        deliver(sorter, held);
    *held = (struct timed_event){*event, timing};
    held->event.time_ns = sorter->latest_ns = max_u64(sorter->latest_ns, event->time_ns);
    held->event.end_ns = max_u64(event->end_ns, sorter->latest_ns);
}

static void release_oldest(struct sorter *sorter, size_t count)
{
    struct event *all = BUFFER_ITEMS(&sorter->waiting, struct event);
    struct run *heap = BUFFER_ITEMS(&sorter->runs, struct run);
    for (size_t runs = make_heap(sorter); count > 0; count--) {
        struct event *next = &all[heap->next++];
        hold(sorter, next);
        next->kind = EVENT_OF_NOTHING;
        if (heap->next < heap->end)
            heap->time_ns = next[1].time_ns;
        else
            *heap = heap[--runs];
        sift_down(heap, runs, 0);
    }
    uint32_t kept = 0;
    sorter->runs.size = 0;
    BUFFER_FOR_EACH(const struct event, event, &sorter->waiting) {
        if (event->kind != EVENT_OF_NOTHING) {
            all[kept] = *event;
            extend_runs(sorter, kept++);
        }
    }
    sorter->waiting.size = kept * sizeof *all;
}

void sorter_add(struct sorter *sorter, const struct event *event)
{
    size_t count = BUFFER_COUNT(&sorter->waiting, struct event);
    *(struct event *)must_have(buffer_reserve(&sorter->waiting, sizeof *event)) = *event;
    sorter->waiting.size += sizeof *event;
    extend_runs(sorter, (uint32_t)count);
    if (count + 1 == MOST_WAITING)
        release_oldest(sorter, MOST_WAITING / 2);
}

void sorter_finish(struct sorter *sorter)
{
    release_oldest(sorter, BUFFER_COUNT(&sorter->waiting, struct event));
    for (uint64_t age = min_u64(sorter->held_count, HELD_EVENTS); age > 0; age--)
        deliver(sorter, &sorter->held[(sorter->held_count - age) % HELD_EVENTS]);
    buffer_free(&sorter->waiting);
    buffer_free(&sorter->runs);
}
