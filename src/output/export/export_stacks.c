// Folded stacks for flame graphs, and pprof's profile.
#include "analysis/time/flame.h"
#include "output/export/export.h"
#include "output/text.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

static const char *const weights[WEIGHT_COUNT][2] = {
    {"calls", "count"}, {"host", "nanoseconds"}, {"device", "nanoseconds"}, {"memory", "bytes"}};

bool export_knows_weight(const char *name)
{
    for (size_t i = 0; i < WEIGHT_COUNT; i++)
        if (strcasecmp(name, weights[i][0]) == 0)
            return true;
    return false;
}

static enum weight chosen_weight(const struct export *export)
{
    const struct flame *flame = export->state;
    for (enum weight weight = 0; export->weight && weight < WEIGHT_COUNT; weight++)
        if (strcasecmp(export->weight, weights[weight][0]) == 0)
            return weight;
    BUFFER_FOR_EACH(const struct flame_path, path, &flame->paths)
        if (path->weights[WEIGHT_DEVICE_NS] > 0)
            return WEIGHT_DEVICE_NS;
    return WEIGHT_HOST_NS;
}

static bool let_go(struct export *export, bool result)
{
    flame_free(export->state);
    free(export->state);
    return result;
}

// A semicolon would start another frame.
static void append_folded_frame(struct buffer *out, const struct flame_frame *frame)
{
    size_t start = out->size;
    append_text(out, frame->function, strlen(frame->function), QUOTE_NONE);
    if (frame->file[0]) {
        append_word(out, " (");
        append_text(out, basename(frame->file), strlen(basename(frame->file)), QUOTE_NONE);
        buffer_printf(out, ":%" PRIu64 ")", frame->line);
    }
    for (size_t i = start; i < out->size; i++)
        out->data[i] = out->data[i] == ';' ? ',' : out->data[i];
}

static bool finish_folded(struct export *export)
{
    const struct flame *flame = export->state;
    enum weight weight = chosen_weight(export);
    BUFFER_FOR_EACH(const struct flame_path, path, &flame->paths) {
        if (!totals_whole(path->weights[weight]))
            continue;
        for (size_t i = path->depth; i-- > 0;) {
            append_folded_frame(&export->line,
                                &BUFFER_ITEMS(&flame->frames, struct flame_frame)[path->frames[i]]);
            append_word(&export->line, i ? ";" : " ");
        }
        buffer_printf(&export->line, "%" PRIu64 "\n", totals_whole(path->weights[weight]));
        export_flush(export);
    }
    return let_go(export, true);
}

enum {
    PPROF_SAMPLE_TYPE = 1,
    PPROF_SAMPLE = 2,
    PPROF_LOCATION = 4,
    PPROF_FUNCTION = 5,
    PPROF_STRING = 6,
    PPROF_DEFAULT_TYPE = 14,

    TYPE_NAME = 1,
    TYPE_UNIT = 2,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE = 2,
    LOCATION_ID = 1,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4
};

// Texts are found by address. It must be called between messages.
static uint64_t string_number(struct buffer *out, struct map *strings, const char *text)
{
    if (!map_get(strings, (uintptr_t)text)) {
        size_t start = proto_open(out, PPROF_STRING);
        append_text(out, text, strlen(text), QUOTE_NONE);
        proto_close(out, start);
        must_put(strings, (uintptr_t)text, strings->count + 1);
    }
    return map_get(strings, (uintptr_t)text) - 1;
}

static void put_frame(struct buffer *out, struct map *strings, const struct flame_frame *frame,
                      uint64_t id)
{
    uint64_t name = string_number(out, strings, frame->function),
             file = string_number(out, strings, frame->file);
    size_t start = proto_open(out, PPROF_FUNCTION);
    proto_put_varint(out, FUNCTION_ID, id);
    proto_put_varint(out, FUNCTION_NAME, name);
    proto_put_varint(out, FUNCTION_FILE, file);
    proto_close(out, start);
    start = proto_open(out, PPROF_LOCATION);
    proto_put_varint(out, LOCATION_ID, id);
    size_t line = proto_open(out, LOCATION_LINE);
    proto_put_varint(out, LINE_FUNCTION, id);
    proto_put_varint(out, LINE_NUMBER, frame->line);
    proto_close(out, line);
    proto_close(out, start);
}

static bool write_gzipped(struct export *export)
{
    gzFile file = gzdopen(dup(fileno(export->file)), "wb");
    bool is_written = file && !export->line.failed &&
                      gzfwrite(export->line.data, export->line.size, 1, file) == 1;
    is_written &= file && gzclose(file) == Z_OK;
    if (!is_written)
        diagnostic("cannot write %s", export->path);
    return is_written;
}

static bool finish_pprof(struct export *export)
{
    const struct flame *flame = export->state;
    struct buffer *out = &export->line;
    struct map strings = {0};
    string_number(out, &strings, "");
    for (size_t i = 0; i < WEIGHT_COUNT; i++) {
        uint64_t name = string_number(out, &strings, weights[i][0]),
                 unit = string_number(out, &strings, weights[i][1]);
        size_t start = proto_open(out, PPROF_SAMPLE_TYPE);
        proto_put_varint(out, TYPE_NAME, name);
        proto_put_varint(out, TYPE_UNIT, unit);
        proto_close(out, start);
    }
    proto_put_varint(out, PPROF_DEFAULT_TYPE,
                     string_number(out, &strings, weights[chosen_weight(export)][0]));
    uint64_t id = 0;
    BUFFER_FOR_EACH(const struct flame_frame, frame, &flame->frames)
        put_frame(out, &strings, frame, ++id);
    BUFFER_FOR_EACH(const struct flame_path, path, &flame->paths) {
        size_t start = proto_open(out, PPROF_SAMPLE);
        for (size_t i = 0; i < path->depth; i++)
            proto_put_varint(out, SAMPLE_LOCATION, path->frames[i] + 1);
        for (size_t i = 0; i < WEIGHT_COUNT; i++)
            proto_put_varint(out, SAMPLE_VALUE, totals_whole(path->weights[i]));
        proto_close(out, start);
    }
    map_free(&strings);
    return let_go(export, write_gzipped(export));
}

const struct export_format folded_format = {"folded", ".folded", .finish = finish_folded};
const struct export_format pprof_format = {"pprof", ".pb.gz", .finish = finish_pprof};
