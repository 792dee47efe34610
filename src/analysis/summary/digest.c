#include "analysis/summary/digest.h"

#include <stdlib.h>
#include <zlib.h>

enum {
    DIGEST_LAYOUT = 1,
    DIGEST_GRAND,
    DIGEST_PROCESS,
    DIGEST_PATH,
    DIGEST_DEVICE,
    DIGEST_DEVICE_TIME,
    DIGEST_FINDING,
    DIGEST_TABLE,
    DIGEST_NAME,
    DIGEST_DETAIL,
    DIGEST_ROW,
    DIGEST_SAMPLES
};

#define END_TEXT(field) ((field)[sizeof(field) - 1] = '\0')

static uint64_t layout(void)
{
    const uint64_t facts[] = {sizeof(struct process_summary),
                              sizeof(struct device_facts),
                              sizeof(struct device_time),
                              sizeof(struct finding),
                              sizeof(struct grand_totals),
                              RULE_COUNT,
                              hash_text(CUTRACE_VERSION, strlen(CUTRACE_VERSION))};
    return hash_text((const char *)facts, sizeof facts);
}

static void put_each(struct buffer *out, uint32_t field, const struct buffer *items, size_t size)
{
    for (size_t at = 0; at < items->size; at += size)
        proto_put_bytes(out, field, items->data + at, size);
}

static void put_table(struct buffer *out, const struct totals *table)
{
    BUFFER_FOR_EACH(const struct total, row, &table->rows) {
        proto_put_text(out, DIGEST_NAME, row->name);
        proto_put_text(out, DIGEST_DETAIL, row->detail);
        proto_put_bytes(out, DIGEST_ROW, row, sizeof *row);
    }
    for (size_t i = 0; i < table->samples.capacity; i++)
        if (table->samples.entries[i].value)
            proto_put_bytes(out, DIGEST_SAMPLES, &table->samples.entries[i],
                            sizeof(struct map_entry));
}

void digest_write(const struct summary *summary, struct buffer *out)
{
    buffer_append(out, DIGEST_MAGIC, strlen(DIGEST_MAGIC));
    proto_put_varint(out, DIGEST_LAYOUT, layout());
    proto_put_bytes(out, DIGEST_GRAND, &summary->grand, sizeof summary->grand);
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes) {
        proto_put_text(out, DIGEST_PATH, process->facts.path);
        proto_put_bytes(out, DIGEST_PROCESS, process, sizeof *process);
        put_each(out, DIGEST_DEVICE, &process->facts.devices, sizeof(struct device_facts));
        put_each(out, DIGEST_DEVICE_TIME, &process->device_times, sizeof(struct device_time));
    }
    put_each(out, DIGEST_FINDING, &summary->findings, sizeof(struct finding));
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        proto_put_varint(out, DIGEST_TABLE, i);
        put_table(out, &summary->tables[i]);
    }
    uint32_t sum = (uint32_t)crc32_z(0, must_have(out->failed ? NULL : out->data), out->size);
    buffer_append(out, &sum, sizeof sum);
}

struct parse {
    struct summary *summary;
    struct process_summary *process;
    struct totals *table;
    struct bytes name, detail;
};

static void *push_copy(struct buffer *items, struct bytes from, size_t size)
{
    return from.size == size ? memcpy(must_push(items, size), from.data, size) : NULL;
}

static char *copy_text(struct bytes text)
{
    return must_have(strndup(text.size ? (const char *)text.data : "", text.size));
}

static void end_texts_of(struct place *place)
{
    for (size_t i = 0; i < PLACE_FRAMES; i++)
        END_TEXT(place->frames[i].function), END_TEXT(place->frames[i].file);
    END_TEXT(place->range);
    END_TEXT(place->subject);
}

static bool take_process(struct parse *parse, struct bytes bytes)
{
    struct process_summary *process = push_copy(&parse->summary->processes, bytes, sizeof *process);
    if (!process)
        return false;
    struct process_facts *facts = &process->facts;
    facts->path = copy_text(parse->name);
    facts->devices = process->device_times = (struct buffer){0};
    END_TEXT(facts->command), END_TEXT(facts->host), END_TEXT(facts->gpu_mode),
        END_TEXT(facts->stacks_mode);
    END_TEXT(facts->driver_path), END_TEXT(facts->left_out), END_TEXT(facts->ending),
        END_TEXT(facts->boot_id), END_TEXT(process->figures.steps.marker);
    parse->process = process;
    return true;
}

static bool take_device(struct process_summary *process, const struct proto_field *field)
{
    if (field->number == DIGEST_DEVICE) {
        struct device_facts *device =
            push_copy(&process->facts.devices, field->bytes, sizeof *device);
        if (device)
            END_TEXT(device->name), END_TEXT(device->compute_capability),
                END_TEXT(device->pci_bus_id);
        return device != NULL;
    }
    struct device_time *time = push_copy(&process->device_times, field->bytes, sizeof *time);
    for (size_t i = 0; time && i < GAP_PLACES; i++)
        end_texts_of(&time->places[i]);
    return time && time->place_count <= GAP_PLACES;
}

static bool take_finding(struct summary *summary, struct bytes bytes)
{
    struct finding *finding = push_copy(&summary->findings, bytes, sizeof *finding);
    if (!finding)
        return false;
    END_TEXT(finding->evidence);
    end_texts_of(&finding->place);
    return finding->rule < RULE_COUNT;
}

static bool take_row(struct parse *parse, struct bytes bytes)
{
    char *name = copy_text(parse->name), *detail = copy_text(parse->detail);
    struct total *row = bytes.size == sizeof *row ? totals_row(parse->table, name, detail) : NULL,
                 stored;
    if (row)
        total_add(row, memcpy(&stored, bytes.data, sizeof stored));
    free(name);
    free(detail);
    return row != NULL;
}

static bool take_field(struct parse *parse, const struct proto_field *field)
{
    struct summary *summary = parse->summary;
    struct map_entry bucket;
    switch (field->number) {
    case DIGEST_GRAND:
        return field->bytes.size == sizeof summary->grand &&
               memcpy(&summary->grand, field->bytes.data, sizeof summary->grand);
    case DIGEST_PATH:
    case DIGEST_NAME:
    case DIGEST_DETAIL:
        *(field->number == DIGEST_DETAIL ? &parse->detail : &parse->name) = field->bytes;
        return true;
    case DIGEST_PROCESS:
        return take_process(parse, field->bytes);
    case DIGEST_DEVICE:
    case DIGEST_DEVICE_TIME:
        return parse->process && take_device(parse->process, field);
    case DIGEST_FINDING:
        return take_finding(summary, field->bytes);
    case DIGEST_TABLE:
        parse->table = &summary->tables[field->value % TABLE_COUNT];
        return true;
    case DIGEST_ROW:
        return take_row(parse, field->bytes);
    default:
        return field->bytes.size == sizeof bucket &&
               totals_add_bucket(parse->table, *(struct map_entry *)memcpy(
                                                   &bucket, field->bytes.data, sizeof bucket));
    }
}

const char *digest_read(struct summary *summary, struct bytes in)
{
    uint32_t sum = 0;
    size_t head = strlen(DIGEST_MAGIC);
    if (in.size >= head + sizeof sum)
        memcpy(&sum, in.data + in.size - sizeof sum, sizeof sum);
    if (in.size < head + sizeof sum || sum != crc32_z(0, in.data, in.size - sizeof sum))
        return "is a digest that was cut or damaged: make it again";
    in = (struct bytes){in.data + head, in.size - head - sizeof sum};
    struct proto_field field;
    if (!proto_next(&in, &field) || field.value != layout())
        return "is a digest from another build of cutrace: make it again";
    struct parse parse = {summary, .table = summary->tables};
    bool is_sound = true;
    while (is_sound && proto_next(&in, &field))
        is_sound = take_field(&parse, &field);
    if (is_sound && !in.size)
        return NULL;
    summary_free(summary);
    return "is a digest that is malformed: make it again";
}
