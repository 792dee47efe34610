#include "preload/sources/timing/marks.h"

#include "base/memory.h"
#include "preload/driver/driver.h"
#include "preload/sources/timing/event_pair.h"

// NULL once it is gone, and its events with it.
static struct context *context_of(const struct marks *marks)
{
    struct context *context = context_find(marks->context);
    return context && context->id == marks->context_id ? context : NULL;
}

bool marks_create_events(struct marks *marks, size_t count)
{
    if (!buffer_push(&marks->each, count * sizeof(struct mark)))
        return false;
    gpu_lock();
    struct context *context = context_of(marks);
    for (size_t i = 0; context && i < count; i++)
        buffer_pop(&context->spare_events, &mark_at(marks, i)->event, sizeof(uint64_t));
    gpu_unlock();
    BUFFER_FOR_EACH(struct mark, mark, &marks->each)
        if (!mark->event && DRIVER(cuEventCreate, &mark->event, 0) != CUDA_SUCCESS)
            return false;
    return true;
}

void marks_release(struct marks *marks)
{
    if (!marks || --marks->users)
        return;
    struct context *context = context_of(marks);
    BUFFER_FOR_EACH(const struct mark, mark, &marks->each)
        if (context && mark->event)
            buffer_append(&context->spare_events, &mark->event, sizeof mark->event);
    buffer_free(&marks->each);
    buffer_free(&marks->order);
    memory_free(marks);
}

void marks_emit(struct marks *marks, const struct device_clock *clock,
                const struct work_record *launch)
{
    // From the first mark, since the driver's differences are floats.
    BUFFER_FOR_EACH(struct mark, mark, &marks->each) {
        int64_t elapsed_ns = 0;
        if (!device_elapsed_ns(mark_at(marks, 0)->event, mark->event, &elapsed_ns))
            return;
        mark->start_ns = 0;
        mark->end_ns = elapsed_ns > 0 ? (uint64_t)elapsed_ns : 0;
    }
    uint64_t first_ns = 0;
    if (!device_clock_time_of(clock, mark_at(marks, 0)->event, &first_ns))
        return;
    first_ns = max_u64(first_ns, launch->start_ns);
    BUFFER_FOR_EACH(const struct mark_order, order, &marks->order) {
        struct mark *after = mark_at(marks, order->after);
        after->start_ns = max_u64(after->start_ns, mark_at(marks, order->before)->end_ns);
    }
    BUFFER_FOR_EACH(const struct mark, mark, &marks->each) {
        if (!mark->is_timed)
            continue;
        struct work_record node = mark->work;
        struct device_span span =
            event_pair_node(clock, mark->start_ns, mark->end_ns, mark->overlaps);
        node.start_ns = first_ns + span.start_ns;
        node.end_ns = first_ns + span.end_ns;
        node.stream = launch->stream;
        node.launch = launch->launch;
        node.graph = launch->graph;
        thread_emit(RECORD_WORK, 0, &node, sizeof node);
    }
}
