#include "output/dump.h"

#include "output/call_format.h"
#include "output/stack_format.h"
#include "output/text.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    STACK_INDENT = 14
};

static bool matches(const struct buffer *patterns, const char *text)
{
    const char *start = (const char *)patterns->data;
    for (size_t at = 0; at < patterns->size; at += strlen(start + at) + 1)
        if (fnmatch(start + at, text, FNM_CASEFOLD) == 0)
            return true;
    return patterns->size == 0;
}

static bool matches_tid(const struct dump *dump, uint64_t tid)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, tid);
    return matches(&dump->threads, digits);
}

static bool matches_symbol(const struct dump *dump, struct item call)
{
    struct trace_arg first;
    return item_next_arg(&call, &first) && first.type == ARG_LABEL &&
           strcmp(first.key, KEY_SYMBOL) == 0 && matches(&dump->names, first.text);
}

static bool is_wanted(const struct dump *dump, const struct item *call,
                      const struct attributes *attributes)
{
    bool is_listed =
        call->kind == ITEM_SAMPLE
            ? dump->lists_samples
            : call->kind == ITEM_CALL || (dump->lists_timeline && call->kind != ITEM_RANGE_BEGINS);
    return is_listed && call->duration_ns >= dump->min_duration_ns &&
           (attributes->is_error || !dump->failed_only) &&
           (matches(&dump->threads, call->track->name) ||
            matches_tid(dump, (uint64_t)call->track->tid)) &&
           (matches(&dump->names, call->name) || matches_symbol(dump, *call));
}

// These have no duration and a drop has no thread, so only some filters can apply.
static void count_unlisted(struct dump *dump, const struct item *note,
                           const struct attributes *attributes)
{
    uint64_t count = dump->failed_only ? attributes->errors : attributes->count;
    if (!note_counts_calls(note) || count == 0 || !matches(&dump->names, attributes->call))
        return;
    const char *reason = strcmp(note->name, NOTE_DROPPED) == 0 ? "dropped" : "unrecorded";
    struct total *row = totals_row(&dump->unlisted, attributes->call,
                                   strcmp(note->name, NOTE_FOLDED) == 0 ? "folded" : reason);
    row->count += count;
}

static void print_lines(struct dump *dump, bool drain)
{
    for (char *line; (line = line_sorter_take(&dump->sorter, drain)); free(line)) {
        if (dump->as_json)
            json_raw(&dump->json, NULL, line);
        else
            puts(line);
        dump->has_lines = true;
    }
}

static void add_stack(struct dump *dump, struct buffer *line, uint64_t id)
{
    const struct stack *stack = stacks_resolve(&dump->analysis.stacks, id);
    if (dump->as_json) {
        struct buffer call = *line;
        *line = (struct buffer){.failed = call.failed};
        struct json *json = &(struct json){.buffer = line};
        json_object(json, NULL);
        json_members(json, call.data, call.size);
        json_stack(json, "stack", stack);
        json_end(json);
        buffer_free(&call);
    } else {
        append_word(line, "\n");
        format_stack_text(line, stack, STACK_INDENT, true);
        line->size -= strlen("\n");
    }
}

static void list(struct dump *dump, const struct item *item, const struct attributes *attributes)
{
    struct buffer *line = &dump->line;
    line->size = 0;
    if (dump->as_json)
        format_call_json(line, item, attributes);
    else
        format_call_text(line, item, attributes, dump->analysis.reader.process.start_ns);
    if (dump->shows_stacks && attributes->stack_id)
        add_stack(dump, line, attributes->stack_id);
    if (line->failed)
        out_of_memory();
    line_sorter_add(&dump->sorter, item->start_ns, line);
    print_lines(dump, false);
}

static bool take_item(void *state, const struct model *model, const struct item *item,
                      const struct decoded *decoded)
{
    (void)decoded;
    struct dump *dump = state;
    if (item->kind == ITEM_LEDGER || item->kind == ITEM_MEANS)
        return true;
    struct attributes attributes = item_attributes(item);
    if (item_starts_process(item) && dump->has_several_inputs && !dump->as_json) {
        printf("# process %d, in ", item->track->pid);
        print_plain(stdout, model->process->path);
        putchar('\n');
    }
    if (item->kind == ITEM_NOTE)
        count_unlisted(dump, item, &attributes);
    else if (is_wanted(dump, item, &attributes))
        list(dump, item, &attributes);
    dump->analysis.reader.should_stop = ferror(stdout);
    return true;
}

static void end(void *dump, struct model *model)
{
    (void)model;
    print_lines(dump, true);
}

static void finish_json(struct dump *dump)
{
    struct json *json = &dump->json;
    json_end(json);
    json_rows(json, "unlisted");
    for (size_t i = 0; i < totals_count(&dump->unlisted); i++) {
        const struct total *row = totals_at(&dump->unlisted, i);
        json_object(json, NULL);
        json_text(json, "name", row->name);
        json_text(json, "reason", row->detail);
        json_number(json, "count", row->count);
        json_end(json);
    }
    json_end(json);
    json_number(json, "unstored", dump->analysis.reader.unstored_calls);
    json_end(json);
}

// On stderr, so that each line of the output is one call.
static void print_unlisted_text(const struct dump *dump)
{
    for (size_t i = 0; i < totals_count(&dump->unlisted); i++) {
        const struct total *row = totals_at(&dump->unlisted, i);
        diagnostic("not listed: %s %s calls of %s, from all threads", format_count(row->count).text,
                   row->detail, row->name);
    }
}

void dump_start(struct dump *dump)
{
    analysis_add_pass(&dump->analysis,
                      (struct pass){dump, READS_ITEMS, true, .item = take_item, .end = end});
    if (dump->as_json) {
        dump->json.file = stdout;
        json_object(&dump->json, NULL);
        json_rows(&dump->json, "calls");
    }
}

void dump_finish(struct dump *dump, bool has_read_all)
{
    totals_sort(&dump->unlisted);
    if (!dump->as_json)
        print_unlisted_text(dump);
    else if (has_read_all || dump->has_lines)
        finish_json(dump);
    else
        json_abandon(&dump->json);
    stacks_explain_missing_lines(&dump->analysis.stacks);
    analysis_free(&dump->analysis);
    buffer_free(&dump->line);
    totals_free(&dump->unlisted);
    buffer_free(&dump->names);
    buffer_free(&dump->threads);
}
