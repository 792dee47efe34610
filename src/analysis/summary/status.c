#include "analysis/summary/status.h"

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
        struct set *texts = &status->analysis.stacks.texts;
        *(struct status_row *)must_push(rows, sizeof(struct status_row)) =
            (struct status_row){set_add_text(texts, name, strlen(name)),
                                .detail = set_add_text(texts, detail, strlen(detail))};
        must_put(&status->positions, key, BUFFER_COUNT(rows, struct status_row));
    }
    return &BUFFER_ITEMS(rows, struct status_row)[map_get(&status->positions, key) - 1];
}

// Such as "train (main.py:12)". `otherwise` is for a stack with no frame of the user's.
static const char *name_line(struct status *status, const struct stack *stack,
                             const char *otherwise)
{
    const struct source_frame *frame = innermost_users_frame(stack);
    char place[512];
    if (frame && frame->file[0])
        snprintf(place, sizeof place, "%.200s (%.200s:%" PRIu64 ")", frame->function,
                 basename(frame->file), frame->line);
    else
        snprintf(place, sizeof place, "%.400s", frame ? frame->function : otherwise);
    return set_add_text(&status->analysis.stacks.texts, place, strlen(place));
}

static void take_place(struct status *status, const struct item *note)
{
    struct attributes work = item_attributes(note);
    enum api_effect effect = effect_of_category(work.category);
    const char *kernel =
        effect == API_ENQUEUES_COPY ? "Memcpy" : work_identify(effect, work.kernel, &work).name;
    const struct stack *stack = stacks_resolve(&status->analysis.stacks, work.stack_id);
    row_for(status, &status->placed, name_line(status, stack, "(no line)"), kernel)->measured_ns +=
        work.total_ns;
    row_for(status, &status->work, kernel, "")->placed_ns += work.total_ns;
}

static bool take_item(void *state, const struct model *model, const struct item *item,
                      const struct decoded *decoded)
{
    (void)model, (void)decoded;
    if (item->kind == ITEM_NOTE && strcmp(item->name, NOTE_EARLIER_WORK) == 0) {
        struct attributes work = item_attributes(item);
        ((struct status *)state)->measured_ns[work.device % MAX_DEVICES] += work.total_ns;
    } else if (item->kind == ITEM_NOTE && strcmp(item->name, NOTE_EARLIER_PLACE) == 0) {
        take_place(state, item);
    }
    return true;
}

static void end(void *state, struct model *model)
{
    struct status *status = state;
    const struct total *calls = &model->catalog->all_calls;
    status->calls = calls->count - calls->unfinished;
    status->errors = calls->errors;
    status->dropped = calls->dropped;
    for (enum table table = TABLE_KERNELS; table <= TABLE_OTHER_WORK; table++) {
        BUFFER_FOR_EACH(const struct total, total, &model->catalog->tables[table].rows) {
            struct status_row *row =
                row_for(status, &status->work, table == TABLE_COPIES ? "Memcpy" : total->name, "");
            row->count += total->count;
            row->timed += total->earlier_timed;
            row->measured_ns += total->earlier_ns;
            status->launches += table == TABLE_KERNELS || strcmp(total->name, NAME_OF_GRAPHS) == 0
                                    ? total->count
                                    : 0;
        }
    }
}

static struct status_row *holder_for(struct status *status, const struct leak *leak)
{
    const char *owner = leak->is_rest         ? "(not sampled)"
                        : leak->owner.name[0] ? leak->owner.name
                                              : "(unknown)";
    return row_for(status, &status->holders, name_line(status, leak->stack, owner),
                   kind_name(leak->kind));
}

static void add_holder(struct status *status, const struct leak *leak)
{
    struct status_row *row = holder_for(status, leak);
    row->is_in_pool = leak->kind == KIND_tensor;
    row->is_sampled |= leak->unsampled_bytes > 0;
    row->bytes += leak->amount.all.bytes;
    row->count += leak->amount.all.count;
}

void status_read(struct item_reader *items, const char *path, void *context)
{
    struct status *status = context;
    struct analysis *analysis = &status->analysis;
    // Debug information would have to be read again at each refresh.
    analysis->stacks.lines.is_off = true;
    status->leaks.replay.view = (struct memory_view){VIEW_LIVE, .to_ns = UINT64_MAX};
    leaks_add_passes(&status->leaks, analysis);
    analysis_add_pass(analysis, hang_pass(&status->hang));
    analysis_add_pass(analysis, (struct pass){status, READS_TOTALS, .item = take_item, .end = end});
    analysis_add_trace(items, path, analysis);
    analysis_finish(analysis);
    hang_finish(&status->hang);
    leaks_finish(&status->leaks);
    BUFFER_FOR_EACH(const struct leak, leak, &status->leaks.rows) {
        bool is_memory = kind_class(leak->kind) == CLASS_MEMORY;
        status->device_bytes += is_memory && leak->devices ? leak->amount.all.bytes : 0;
        if ((is_memory && !leak->is_cache) || leak->kind == KIND_tensor)
            add_holder(status, leak);
    }
    BUFFER_FOR_EACH(const struct rising, rising, &status->leaks.risings)
        if (rising->leak.kind == KIND_tensor)
            holder_for(status, &rising->leak)->rate += rising->growth.per_second;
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
    BUFFER_FOR_EACH(const struct unfinished_stream, stream, &process->streams) {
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

// Each kernel's rate goes to its lines as its timed launches did.
static void rate_lines(struct status *status)
{
    BUFFER_FOR_EACH(const struct status_row, part, &status->placed) {
        const struct status_row *kernel = row_for(status, &status->work, part->detail, "");
        double rate =
            kernel->rate * (double)part->measured_ns / (double)max_u64(kernel->placed_ns, 1);
        row_for(status, &status->lines, part->name, "line")->rate += rate;
    }
    sort_rows(status, &status->lines);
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
    // A pool's tensors swing with each step, so two moments say nothing of their growth.
    BUFFER_FOR_EACH(struct status_row, row, &status->holders)
        if (!row->is_in_pool)
            row->rate =
                ((double)row->bytes - (double)earlier_row(earlier, &earlier->holders, row).bytes) /
                seconds;
    rate_lines(status);
    sort_rows(status, &status->work);
    sort_rows(status, &status->holders);
}

void status_free(struct status *status)
{
    leaks_free(&status->leaks);
    hang_free(&status->hang);
    analysis_free(&status->analysis);
    buffer_free(&status->work);
    buffer_free(&status->lines);
    buffer_free(&status->placed);
    buffer_free(&status->holders);
    map_free(&status->positions);
}
