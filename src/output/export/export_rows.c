// Turns a trace's items into the rows that most formats share.
#include "analysis/time/flame.h"
#include "base/settings/ranks.h"
#include "output/call_format.h"
#include "output/export/export.h"
#include "support/heap.h"

#define X(name, type) #name,
const char *const column_names[] = {EXPORT_COLUMNS(X)};
#undef X

static struct value text_value(const char *text)
{
    return (struct value){*text ? text : NULL, .length = strlen(text)};
}

static struct value number_if(uint64_t number, bool is_known)
{
    return (struct value){.number = is_known ? (int64_t)min_u64(number, INT64_MAX) : 0,
                          .is_number = is_known};
}

static struct value stack_value(struct item item)
{
    for (struct trace_arg arg; item_next_arg(&item, &arg);)
        if (arg.known == IS_STACK && arg.length)
            return (struct value){arg.text, .length = arg.length};
    return (struct value){0};
}

// NULL for an item that has no row.
static const char *kind_of(const struct item *item)
{
    static const char *const kinds[] = {
        [ITEM_CALL] = "call",   [ITEM_WORK] = "device", [ITEM_CALLBACK] = "callback",
        [ITEM_RANGE] = "range", [ITEM_MARK] = "mark",   [ITEM_COLLECTIVE] = "mark",
        [ITEM_MEANS] = NULL};
    if (item->kind == ITEM_NOTE)
        return note_counts_calls(item) ? "counted" : NULL;
    return kinds[item->kind];
}

static void give_row(struct export *export, const struct process_facts *process,
                     const struct item *item)
{
    struct attributes attributes = item_attributes(item);
    bool is_work = item->kind == ITEM_WORK, is_note = item->kind == ITEM_NOTE;
    uint64_t tid = attributes.tid ?: (uint64_t)item->track->tid;
    export->args.size = 0;
    format_args_json(&export->args, item);
    if (export->args.failed)
        out_of_memory();
    struct export_row row = {
        {
            [COLUMN_process] = number_if(export->processes, true),
            [COLUMN_host] = text_value(process->host),
            [COLUMN_rank] = number_if((uint64_t)process->rank, process->rank != NO_RANK),
            [COLUMN_pid] = number_if(process->pid, true),
            [COLUMN_tid] = number_if(tid, tid != 0),
            [COLUMN_track] = text_value(item->track->name),
            [COLUMN_kind] = text_value(kind_of(item)),
            [COLUMN_category] = text_value(is_note ? item->name : item->category),
            [COLUMN_name] = text_value(attributes.call),
            [COLUMN_start_ns] = number_if(item->start_ns, true),
            [COLUMN_duration_ns] =
                number_if(is_note ? attributes.total_ns : item->duration_ns, true),
            [COLUMN_count] = number_if(is_note ? attributes.count : 1, true),
            [COLUMN_result] = text_value(attributes.result),
            [COLUMN_kernel] = text_value(
                strcmp(item->category, CATEGORY_KERNEL) == 0 ? item->name : attributes.kernel),
            [COLUMN_bytes] = number_if(attributes.bytes, attributes.bytes != 0),
            [COLUMN_direction] = text_value(attributes.true_direction),
            [COLUMN_device] = number_if(attributes.device, is_work),
            [COLUMN_stream] = number_if(attributes.stream_id, is_work && attributes.stream_id),
            [COLUMN_queued_ns] = number_if(attributes.queued_ns, attributes.queued_ns != 0),
            [COLUMN_stack] = attributes.stack_id ? stack_value(*item) : (struct value){0},
            [COLUMN_args] = {(const char *)export->args.data, .length = export->args.size},
        },
        process,
        item};
    export->format->row(export, &row);
}

static bool take_item(void *state, const struct model *model, const struct item *item,
                      const struct decoded *decoded)
{
    (void)decoded;
    struct export *export = state;
    if (kind_of(item))
        give_row(export, model->process, item);
    export->analysis.reader.should_stop = ferror(export->file);
    return true;
}

static void count_process(void *export, struct model *model)
{
    (void)model;
    ((struct export *)export)->processes++;
}

void export_add_passes(struct export *export)
{
    bool has_rows = export->format->row != NULL;
    analysis_add_pass(&export->analysis, (struct pass){export, READS_ITEMS, has_rows, count_process,
                                                       .item = has_rows ? take_item : NULL});
    if (!has_rows)
        flame_add_passes(export->state = must_have(calloc(1, sizeof(struct flame))),
                         &export->analysis);
}

void export_flush(struct export *export)
{
    if (export->line.failed)
        out_of_memory();
    if (export->line.size)
        fwrite(export->line.data, 1, export->line.size, export->file);
    export->line.size = 0;
}
