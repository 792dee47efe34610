#include "reader/reader.h"

#include "support/heap.h"

#include <stdlib.h>

static void end_process(struct reader *reader)
{
    if (!reader->process.path)
        return;
    sorter_finish(&reader->sorter);
    graphs_count_runs(&reader->catalog);
    reader->consumer.end(reader->consumer.context);
    catalog_free(&reader->catalog);
    process_free(&reader->process);
    reader->process.path = NULL;
}

static void begin_process(struct reader *reader, const struct item *note)
{
    const struct packet_reader *packets = &note->labels->packets;
    if (packets->follows_trace)
        process_end_file(&reader->process, packets->was_last_complete);
    end_process(reader);
    process_start(&reader->process, note, reader->path);
    reader->sorter = (struct sorter){reader->consumer.event, .context = reader->consumer.context};
    reader->known->files++;
    reader->consumer.begin(reader->consumer.context);
}

static ALWAYS_INLINE void sort(struct reader *reader, const struct event *event)
{
    if (event->kind == EVENT_OF_WORK && event->tid) {
        // A nanosecond into its call, so that it sorts after that.
        struct event timing = *event;
        timing.kind = EVENT_OF_TIMING;
        timing.time_ns = event->call_ns + 1;
        timing.work_start_ns = event->time_ns;
        sorter_add(&reader->sorter, &timing);
    }
    bool is_wanted = event->kind != EVENT_OF_NODE && event->kind != EVENT_OF_NOTHING;
    if (event->kind == EVENT_OF_CALL)
        is_wanted = event->effect || (event->flags & HAS_FAILED) || event_ns(event) >= PAUSE_NS ||
                    reader->consumer.depth == READS_EVERY_EVENT;
    if (is_wanted)
        sorter_add(&reader->sorter, event);
}

static ALWAYS_INLINE bool take(struct reader *reader, const struct item *item)
{
    const struct consumer *consumer = &reader->consumer;
    if (UNLIKELY(item_starts_process(item)))
        begin_process(reader, item);
    else if (UNLIKELY(!reader->process.path))
        return true;
    else if (item->kind == ITEM_NOTE)
        process_take_note(&reader->process, item);
    process_see(&reader->process, item);
    struct decoded decoded;
    if (consumer->depth >= READS_TOTALS)
        decode(&reader->catalog, reader->known, item, &decoded);
    if (consumer->depth >= READS_EVENTS)
        sort(reader, &decoded.event);
    return (item->kind == ITEM_CALL && !item->is_unfinished && !consumer->takes_calls) ||
           consumer->item(consumer->context, item,
                          consumer->depth >= READS_TOTALS ? &decoded : NULL);
}

void reader_add_trace(struct item_reader *items, const char *path, void *context)
{
    struct reader *reader = context;
    struct packet_reader *packets = &items->events.packets;
    reader->known = reader->known ?: must_have(calloc(1, sizeof *reader->known));
    reader->known->files++;
    reader->path = path;
    for (struct item item; !reader->should_stop && item_reader_next(items, &item);)
        if (!take(reader, &item))
            packet_reader_fail(packets, "has more stacks, names or processes than fit in memory");
    if (packets->has_header)
        process_end_file(&reader->process, packets->state != READ_FAILED && packets->ends_complete);
    reader->unstored_calls += packets->unstored_calls;
}

void reader_finish(struct reader *reader)
{
    end_process(reader);
    free(reader->known);
    reader->known = NULL;
}
