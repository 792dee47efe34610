// Chrome's JSON trace format, in which every track has to be a thread.
#include "base/settings/ranks.h"
#include "output/export/export.h"
#include "output/text.h"

#include <inttypes.h>
#include <stdlib.h>

// Linux gives out none as high.
#define FIRST_SPARE_ID (1U << 22)

struct chrome {
    struct map taken_ids;
    struct map track_ids;
    int64_t process;
    uint64_t pid, spares;
    bool has_events;
};

static bool start(struct export *export)
{
    export->state = must_have(calloc(1, sizeof(struct chrome)));
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", export->file);
    return true;
}

// Its own id, unless a process on another machine has that.
static uint64_t take_id(struct chrome *chrome, uint64_t id)
{
    uint64_t owner = map_get(&chrome->taken_ids, id);
    if (!id || (owner && owner != (uint64_t)chrome->process))
        return FIRST_SPARE_ID + chrome->spares++;
    must_put(&chrome->taken_ids, id, (uint64_t)chrome->process);
    return id;
}

static void open_event(struct export *export, char phase, uint64_t tid, const char *name,
                       size_t length)
{
    struct chrome *chrome = export->state;
    buffer_printf(&export->line,
                  "%s\n{\"ph\":\"%c\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"name\":",
                  chrome->has_events ? "," : "", phase, chrome->pid, tid);
    append_text(&export->line, name ?: "", length, QUOTE_JSON);
    chrome->has_events = true;
}

static void put_name(struct export *export, const char *what, uint64_t tid, const char *name)
{
    open_event(export, 'M', tid, what, strlen(what));
    append_word(&export->line, ",\"args\":{\"name\":");
    append_text(&export->line, name, strlen(name), QUOTE_JSON);
    append_word(&export->line, "}}");
}

static uint64_t thread_for(struct export *export, const struct export_row *row)
{
    struct chrome *chrome = export->state;
    const struct trace_track *track = row->item->track;
    if (chrome->process != row->values[COLUMN_process].number) {
        chrome->process = row->values[COLUMN_process].number;
        chrome->pid = take_id(chrome, row->process->pid);
        map_free(&chrome->track_ids);
        char name[sizeof row->process->command + 32];
        int used = row->process->rank == NO_RANK
                       ? 0
                       : snprintf(name, sizeof name, "rank %" PRId64 ": ", row->process->rank);
        snprintf(name + used, sizeof name - (size_t)used, "%s", row->process->command);
        put_name(export, "process_name", 0, name);
    }
    if (!map_get(&chrome->track_ids, track->uuid)) {
        bool is_thread = row->item->kind == ITEM_CALL || row->item->kind == ITEM_CALLBACK;
        must_put(&chrome->track_ids, track->uuid,
                 take_id(chrome, is_thread ? (uint32_t)track->tid : 0));
        put_name(export, "thread_name", map_get(&chrome->track_ids, track->uuid), track->name);
    }
    return map_get(&chrome->track_ids, track->uuid);
}

static void put_row(struct export *export, const struct export_row *row)
{
    const struct item *item = row->item;
    struct buffer *out = &export->line;
    bool is_instant = item->kind == ITEM_NOTE || item->kind == ITEM_MARK;
    open_event(export, is_instant ? 'i' : 'X', thread_for(export, row), item->name,
               strlen(item->name));
    append_word(out, ",\"cat\":");
    append_text(out, item->category, strlen(item->category), QUOTE_JSON);
    buffer_printf(out, ",\"ts\":%" PRIu64 ".%03" PRIu64, item->start_ns / 1000,
                  item->start_ns % 1000);
    if (!is_instant)
        buffer_printf(out, ",\"dur\":%" PRIu64 ".%03" PRIu64, item->duration_ns / 1000,
                      item->duration_ns % 1000);
    const struct value *args = &row->values[COLUMN_args], *result = &row->values[COLUMN_result];
    append_word(out, ",\"args\":");
    buffer_append(out, args->text, args->length - strlen("}"));
    if (result->text) {
        append_word(out, args->length > strlen("{}") ? ",\"result\":" : "\"result\":");
        append_text(out, result->text, result->length, QUOTE_JSON);
    }
    append_word(out, "}}");
    export_flush(export);
}

static bool finish(struct export *export)
{
    struct chrome *chrome = export->state;
    fputs("\n]}\n", export->file);
    map_free(&chrome->taken_ids);
    map_free(&chrome->track_ids);
    free(chrome);
    return true;
}

const struct export_format chrome_format = {"chrome", ".json", start, put_row, .finish = finish};
