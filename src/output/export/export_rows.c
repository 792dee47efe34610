// Turns a trace's items into the rows that most formats share.
#include "base/settings/ranks.h"
#include "output/call_format.h"
#include "output/export/export.h"
#include "reader/inputs.h"
#include "support/heap.h"

#define X(name, type) #name,
const char *const column_names[] = {EXPORT_COLUMNS(X)};
#undef X

struct walk {
    struct export *export;
    const struct export_format *format;
    struct process_facts process;
    size_t processes;
    struct buffer args;
};

static struct value text_value(const char *text)
{
    return (struct value){*text ? text : NULL, .length = strlen(text)};
}

static struct value number_if(uint64_t number, bool is_known)
{
    return (struct value){.number = is_known ? (int64_t)min_u64(number, INT64_MAX) : 0,
                          .is_number = is_known};
}

static struct value stack_value(struct call_reader *reader, struct item item)
{
    for (struct trace_arg arg; item_next_arg(reader, &item, &arg);)
        if (arg.known == IS_STACK && arg.length)
            return (struct value){arg.text, .length = arg.length};
    return (struct value){0};
}

// NULL for an item that has no row.
static const char *kind_of(const struct item *item)
{
    static const char *const kinds[] = {
        [ITEM_CALL] = "call",   [ITEM_WORK] = "device", [ITEM_CALLBACK] = "callback",
        [ITEM_RANGE] = "range", [ITEM_MARK] = "mark",   [ITEM_LEDGER] = NULL};
    if (item->kind == ITEM_NOTE)
        return note_counts_calls(item) ? "counted" : NULL;
    return kinds[item->kind];
}

static void give_row(struct walk *walk, struct call_reader *reader, const struct item *item)
{
    struct outcome outcome = item_outcome(reader, item);
    bool is_work = item->kind == ITEM_WORK, is_note = item->kind == ITEM_NOTE;
    uint64_t tid = outcome.tid ?: (uint64_t)item->track->tid;
    walk->args.size = 0;
    format_args_json(&walk->args, reader, item);
    if (walk->args.failed)
        out_of_memory();
    struct export_row row = {
        {
            [COLUMN_process] = number_if(walk->processes, true),
            [COLUMN_host] = text_value(walk->process.host),
            [COLUMN_rank] = number_if((uint64_t)walk->process.rank, walk->process.rank != NO_RANK),
            [COLUMN_pid] = number_if(walk->process.pid, true),
            [COLUMN_tid] = number_if(tid, tid != 0),
            [COLUMN_track] = text_value(item->track->name),
            [COLUMN_kind] = text_value(kind_of(item)),
            [COLUMN_category] = text_value(is_note ? item->name : item->category),
            [COLUMN_name] = text_value(outcome.call),
            [COLUMN_start_ns] = number_if(item->start_ns, true),
            [COLUMN_duration_ns] = number_if(is_note ? outcome.total_ns : item->duration_ns, true),
            [COLUMN_count] = number_if(is_note ? outcome.count : 1, true),
            [COLUMN_result] = text_value(outcome.result),
            [COLUMN_kernel] = text_value(
                strcmp(item->category, CATEGORY_KERNEL) == 0 ? item->name : outcome.kernel),
            [COLUMN_bytes] = number_if(outcome.bytes, outcome.bytes != 0),
            [COLUMN_direction] = text_value(outcome.true_direction),
            [COLUMN_device] = number_if(outcome.device, is_work),
            [COLUMN_stream] = number_if(outcome.stream_id, is_work && outcome.stream_id),
            [COLUMN_queued_ns] = number_if(outcome.queued_ns, outcome.queued_ns != 0),
            [COLUMN_stack] = outcome.stack_id ? stack_value(reader, *item) : (struct value){0},
            [COLUMN_args] = {(const char *)walk->args.data, .length = walk->args.size},
        },
        &walk->process,
        item};
    walk->format->row(walk->export, &row);
}

static void add_trace(struct call_reader *reader, const char *path, void *context)
{
    struct walk *walk = context;
    for (struct item item; !ferror(walk->export->file) && call_reader_next(reader, &item);) {
        if (item_starts_process(&item)) {
            process_free(&walk->process);
            process_start(&walk->process, &item, path);
            process_take_note(&walk->process, reader, &item);
            walk->processes++;
        }
        if (walk->processes && kind_of(&item))
            give_row(walk, reader, &item);
    }
}

int export_rows(struct export *export, const struct export_format *format, char **paths, int count,
                size_t *processes)
{
    struct walk walk = {export, .format = format};
    int status = inputs_visit(paths, count, add_trace, &walk);
    process_free(&walk.process);
    buffer_free(&walk.args);
    *processes = walk.processes;
    return status;
}

void export_flush(struct export *export)
{
    if (export->line.failed)
        out_of_memory();
    if (export->line.size)
        fwrite(export->line.data, 1, export->line.size, export->file);
    export->line.size = 0;
}
