#include "analysis/time/status.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t key_of(const char *name, const char *detail)
{
    return hash_text(name, strlen(name)) + 3 * hash_text(detail, strlen(detail));
}

static struct status_row *row_for(struct status *status, struct buffer *rows, const char *name,
                                  const char *detail)
{
    uint64_t key = key_of(name, detail);
    if (!map_get(&status->positions, key)) {
        struct set *texts = &status->hang.stacks.texts;
        *(struct status_row *)must_push(rows, sizeof(struct status_row)) =
            (struct status_row){set_add_text(texts, name, strlen(name)),
                                .detail = set_add_text(texts, detail, strlen(detail))};
        must_put(&status->positions, key, BUFFER_COUNT(rows, struct status_row));
    }
    return &BUFFER_ITEMS(rows, struct status_row)[map_get(&status->positions, key) - 1];
}

// A call and its work on the device have different categories. NULL if it is neither.
static const char *work_name(const struct outcome *outcome)
{
    static const char *const kinds[][3] = {{"launch", CATEGORY_KERNEL, "(unnamed)"},
                                           {"graph_launch", CATEGORY_GRAPH, "Graph"},
                                           {"copy", CATEGORY_COPY, "Memcpy"},
                                           {"memset", CATEGORY_FILL, "Memset"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(outcome->category, kinds[i][0]) == 0 ||
            strcmp(outcome->category, kinds[i][1]) == 0)
            return outcome->kernel[0] ? outcome->kernel : kinds[i][2];
    return NULL;
}

static void take_note(struct status *status, const struct item *note, const struct outcome *outcome)
{
    const char *name = work_name(outcome);
    if (strcmp(note->name, NOTE_EARLIER_WORK) == 0 && name) {
        struct status_row *row = row_for(status, &status->work, name, "");
        row->timed += outcome->count;
        row->measured_ns += outcome->total_ns;
        status->measured_ns[outcome->device % MAX_DEVICES] += outcome->total_ns;
    } else if (strcmp(note->name, NOTE_EARLIER) == 0) {
        uint64_t ran =
            outcome->is_captured ? 0 : outcome->count - min_u64(outcome->count, outcome->errors);
        status->calls += outcome->count;
        status->errors += outcome->errors;
        status->dropped += outcome->dropped;
        status->launches += strstr(outcome->category, "launch") ? ran : 0;
        if (name)
            row_for(status, &status->work, name, "")->count += ran;
    }
}

static void add_holder(struct status *status, const struct leak *leak)
{
    const struct source_frame *frame = innermost_users_frame(leak->stack);
    char place[512];
    if (frame && frame->file[0])
        snprintf(place, sizeof place, "%.200s (%.200s:%" PRIu64 ")", frame->function,
                 basename(frame->file), frame->line);
    else
        snprintf(place, sizeof place, "%.400s",
                 frame ? frame->function : (leak->owner.name[0] ? leak->owner.name : "(unknown)"));
    struct status_row *row = row_for(status, &status->holders, place, kind_name(leak->kind));
    row->bytes += leak->amount.all.bytes;
    row->count += leak->amount.all.count;
}

void status_read(struct call_reader *reader, const char *path, void *context)
{
    struct status *status = context;
    // Debug information would have to be read again at each refresh.
    status->leaks.stacks.lines.is_off = status->hang.stacks.lines.is_off = true;
    status->leaks.replay.view =
        (struct memory_view){VIEW_LIVE, .to_ns = UINT64_MAX, .wants_trends = true};
    bool fits = true;
    for (struct item item; fits && call_reader_next(reader, &item);) {
        fits = leaks_take(&status->leaks, reader, &item, path) &&
               hang_take(&status->hang, reader, &item, path);
        struct outcome outcome =
            item.kind == ITEM_NOTE ? item_outcome(reader, &item) : (struct outcome){0};
        if (item.kind == ITEM_NOTE)
            take_note(status, &item, &outcome);
    }
    hang_end_file(&status->hang, reader);
    hang_finish(&status->hang);
    leaks_finish(&status->leaks);
    BUFFER_FOR_EACH(const struct leak, leak, &status->leaks.rows) {
        bool is_memory = kind_class(leak->kind) == CLASS_MEMORY;
        status->device_bytes += is_memory && leak->devices ? leak->amount.all.bytes : 0;
        if ((is_memory && !leak->is_cache) || leak->kind == KIND_tensor)
            add_holder(status, leak);
    }
}

static void index_rows(struct status *status, const struct buffer *rows)
{
    BUFFER_FOR_EACH(const struct status_row, row, rows)
        must_put(&status->positions, key_of(row->name, row->detail),
                 1 + (size_t)(row - BUFFER_ITEMS(rows, struct status_row)));
}

static struct status_row earlier_row(const struct status *earlier, const struct buffer *rows,
                                     const struct status_row *row)
{
    uint64_t position = map_get(&earlier->positions, key_of(row->name, row->detail));
    return position ? BUFFER_ITEMS(rows, struct status_row)[position - 1] : (struct status_row){0};
}

static int compare_rows(const void *a, const void *b)
{
    const struct status_row *first = a, *second = b;
    const double keys[][2] = {
        {first->rate > 0 ? first->rate : 0, second->rate > 0 ? second->rate : 0},
        {(double)first->bytes, (double)second->bytes},
        {row_device_ns(first), row_device_ns(second)},
        {(double)first->count, (double)second->count}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] > keys[i][1] ? -1 : 1;
    return strcmp(first->name, second->name);
}

static void sort_rows(struct status *status, struct buffer *rows)
{
    if (rows->size)
        qsort(rows->data, BUFFER_COUNT(rows, struct status_row), sizeof(struct status_row),
              compare_rows);
    index_rows(status, rows);
}

// A call does not say which device it is for, so the estimate is shared out as the timed work was.
static void share_out(struct status *status, const struct status *earlier, double busy)
{
    uint64_t lately = 0, ever = 0;
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        lately += status->measured_ns[i] - earlier->measured_ns[i];
        ever += status->measured_ns[i];
    }
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        uint64_t part = status->measured_ns[i] - (lately ? earlier->measured_ns[i] : 0);
        double share = ever ? busy * (double)part / (double)(lately ?: ever) : 0;
        status->busy[i] = status->measured_ns[i] ? (share < 1 ? share : 1) : -1;
    }
}

// The estimate comes from launches, and so knows nothing of work that outlasts the interval.
static void add_long_work(struct status *status, double seconds)
{
    const struct process_state *process = status_process(status);
    BUFFER_FOR_EACH(const struct pending_stream, stream, &process->streams) {
        double share =
            fmin((double)(process->facts.end_ns - stream->last.start_ns) / 1e9 / seconds, 1);
        if (stream->certainty == SURELY_RUNNING) {
            struct status_row *row = row_for(status, &status->work, stream->first.name, "");
            row->rate = fmax(row->rate, share);
            status->busy[stream->device % MAX_DEVICES] =
                fmax(status->busy[stream->device % MAX_DEVICES], share);
        }
        // Stuck work that was not timed may be running, or may be waiting.
        for (size_t i = 0; stream->certainty == SURELY_UNFINISHED && i < MAX_DEVICES; i++)
            status->busy[i] = status->busy[i] > 0 ? status->busy[i] : -1;
    }
}

void status_compare(struct status *status, const struct status *earlier)
{
    static const struct status nothing;
    const struct process_facts *facts = &status_process(status)->facts;
    uint64_t since_ns = earlier ? status_process(earlier)->facts.end_ns : facts->start_ns;
    double seconds = (double)max_u64(facts->end_ns - min_u64(facts->end_ns, since_ns), 1) / 1e9;
    earlier = earlier ?: &nothing;
    status->calls_per_second =
        (double)(status->calls - min_u64(status->calls, earlier->calls)) / seconds;
    status->launches_per_second =
        (double)(status->launches - min_u64(status->launches, earlier->launches)) / seconds;
    status->bytes_per_second =
        ((double)status->device_bytes - (double)earlier->device_bytes) / seconds;
    double busy = 0;
    BUFFER_FOR_EACH(struct status_row, row, &status->work) {
        uint64_t calls =
            row->count - min_u64(row->count, earlier_row(earlier, &earlier->work, row).count);
        row->rate = row->timed ? (double)calls * (double)row->measured_ns / (double)row->timed /
                                     1e9 / seconds
                               : 0;
        busy += row->rate;
    }
    share_out(status, earlier, busy);
    add_long_work(status, seconds);
    BUFFER_FOR_EACH(struct status_row, row, &status->holders)
        row->rate =
            ((double)row->bytes - (double)earlier_row(earlier, &earlier->holders, row).bytes) /
            seconds;
    sort_rows(status, &status->work);
    sort_rows(status, &status->holders);
}

void status_free(struct status *status)
{
    leaks_free(&status->leaks);
    hang_free(&status->hang);
    buffer_free(&status->work);
    buffer_free(&status->holders);
    map_free(&status->positions);
}
