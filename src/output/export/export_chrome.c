// Chrome's JSON trace format, in which every track has to be a thread.
#include "base/settings/ranks.h"
#include "output/export/export.h"
#include "output/json.h"

#include <inttypes.h>
#include <stdlib.h>

// Linux gives out none as high.
#define FIRST_SPARE_ID (1U << 22)

struct chrome {
    struct map taken_ids;
    struct map track_ids;
    int64_t process;
    uint64_t pid, spares;
    struct json json;
};

static bool start(struct export *export)
{
    struct chrome *chrome = export->state = must_have(calloc(1, sizeof *chrome));
    chrome->json = (struct json){.file = export->file, .is_compact = true};
    json_object(&chrome->json, NULL);
    json_text(&chrome->json, "displayTimeUnit", "ns");
    json_rows(&chrome->json, "traceEvents");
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

static struct json *open_event(struct chrome *chrome, const char *phase, uint64_t tid,
                               const char *name)
{
    struct json *json = &chrome->json;
    json_object(json, NULL);
    json_text(json, "ph", phase);
    json_number(json, "pid", chrome->pid);
    json_number(json, "tid", tid);
    json_text(json, "name", name);
    return json;
}

static void put_name(struct chrome *chrome, const char *what, uint64_t tid, const char *name)
{
    struct json *json = open_event(chrome, "M", tid, what);
    json_object(json, "args");
    json_text(json, "name", name);
    json_end(json);
    json_end(json);
}

static uint64_t thread_for(struct chrome *chrome, const struct export_row *row)
{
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
        put_name(chrome, "process_name", 0, name);
    }
    if (!map_get(&chrome->track_ids, track->uuid)) {
        bool is_thread = row->item->kind == ITEM_CALL || row->item->kind == ITEM_CALLBACK;
        must_put(&chrome->track_ids, track->uuid,
                 take_id(chrome, is_thread ? (uint32_t)track->tid : 0));
        put_name(chrome, "thread_name", map_get(&chrome->track_ids, track->uuid), track->name);
    }
    return map_get(&chrome->track_ids, track->uuid);
}

static void put_row(struct export *export, const struct export_row *row)
{
    const struct item *item = row->item;
    bool is_instant =
        item->kind == ITEM_NOTE || item->kind == ITEM_MARK || item->kind == ITEM_COLLECTIVE;
    struct json *json = open_event(export->state, is_instant ? "i" : "X",
                                   thread_for(export->state, row), item->name);
    json_text(json, "cat", item->category);
    json_thousandths(json, "ts", item->start_ns);
    if (!is_instant)
        json_thousandths(json, "dur", item->duration_ns);
    const struct value *args = &row->values[COLUMN_args], *result = &row->values[COLUMN_result];
    json_object(json, "args");
    json_members(json, args->text, args->length);
    if (result->text)
        json_sized_text(json, "result", result->text, result->length);
    json_end(json);
    json_end(json);
}

static bool finish(struct export *export)
{
    struct chrome *chrome = export->state;
    json_end(&chrome->json);
    json_end(&chrome->json);
    map_free(&chrome->taken_ids);
    map_free(&chrome->track_ids);
    free(chrome);
    return true;
}

const struct export_format chrome_format = {"chrome", ".json", start, put_row, .finish = finish};
