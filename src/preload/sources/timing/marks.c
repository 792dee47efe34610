#include "preload/sources/timing/marks.h"

#include "base/memory.h"

enum {
    // Two marks around a kernel are this much closer than its time plus that from one mark to the
    // next. Measured on an H200 against CUPTI.
    SHARED_START_NS = 50,
    SHORTEST_NODE_NS = 500
};

static bool is_taken[MOST_MARKS]; // Under the lock.

static bool take_slots(struct marks *marks)
{
    size_t count = marks_count(marks), vacant = 0, end = 0;
    gpu_lock();
    for (; end < MOST_MARKS && vacant < count; end++)
        vacant = is_taken[end] ? 0 : vacant + 1;
    marks->first_slot = end - vacant;
    if (vacant == count)
        memset(is_taken + marks->first_slot, true, count);
    gpu_unlock();
    return vacant == count;
}

static void destroy(struct marks *marks)
{
    buffer_free(&marks->each);
    buffer_free(&marks->order);
    memory_free(marks);
}

struct marks *marks_create(size_t count, const uint64_t *slots)
{
    struct marks *marks = memory_zeroed(sizeof *marks);
    if (!marks)
        return NULL;
    if (!buffer_push(&marks->each, count * sizeof(struct mark)) || !take_slots(marks)) {
        destroy(marks);
        return NULL;
    }
    marks->users = 1;
    marks->readings = slots + marks->first_slot;
    return marks;
}

void marks_release(struct marks *marks)
{
    if (!marks || --marks->users)
        return;
    memset(is_taken + marks->first_slot, false, marks_count(marks));
    destroy(marks);
}

void marks_emit(struct marks *marks, const struct work_record *launch)
{
    const uint64_t *readings = marks->readings;
    // The very first meets cold caches.
    uint64_t spacing_ns = (readings[LEADING_MARKS - 1] - readings[1]) / (LEADING_MARKS - 2);
    uint64_t overhead_ns = spacing_ns - min_u64(spacing_ns, SHARED_START_NS), last_ns = 0;
    for (size_t i = 0; i < marks_count(marks); i++) {
        mark_at(marks, i)->start_ns = 0;
        last_ns = max_u64(last_ns, readings[i]);
    }
    BUFFER_FOR_EACH(const struct mark_order, order, &marks->order) {
        struct mark *after = mark_at(marks, order->after);
        after->start_ns = max_u64(after->start_ns, readings[order->before]);
    }
    // The launch's start says less than its end: the driver may upload the graph after it.
    uint64_t shift_ns =
        max_u64(launch->start_ns, launch->end_ns - (last_ns - readings[0])) - readings[0];
    for (size_t i = 0; i < marks_count(marks); i++) {
        const struct mark *mark = mark_at(marks, i);
        if (!mark->is_timed)
            continue;
        uint64_t between_ns = readings[i] - min_u64(readings[i], mark->start_ns);
        struct work_record node = mark->work;
        node.start_ns = shift_ns + mark->start_ns + overhead_ns / 2;
        node.end_ns =
            node.start_ns + max_u64(between_ns, overhead_ns + SHORTEST_NODE_NS) - overhead_ns;
        node.stream = launch->stream;
        node.launch = launch->launch;
        node.graph = launch->graph;
        thread_emit(RECORD_WORK, 0, &node, sizeof node);
    }
}
