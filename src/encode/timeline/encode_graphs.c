// What graphs hold. Each file defines those that it has launches of.
#include "encode/encode_args.h"
#include "encode/encoder.h"
#include "format/obstacles.h"

#include <stdio.h>
#include <stdlib.h>

static void write_nodes(struct encoder *encoder, const char *title, struct outline_row row,
                        uint64_t count)
{
    stack_define(&encoder->stacks, &encoder->events.packets, row.stack);
    struct event_writer *events = note_open(encoder, title);
    const char *direction = copy_direction(row.source, row.target);
    encode_kind_of_work(events, row.kind, row.name);
    if (direction)
        event_add_word(events, KEY_DIRECTION, direction);
    event_add_number(events, KEY_COUNT, ARG_UNSIGNED, count);
    if (row.stack)
        stack_add_to_event(&encoder->stacks, events, row.stack);
    event_close(events);
}

void graph_define(struct encoder *encoder, arena_id launch)
{
    arena_id id = graph_launch_at(launch).outline;
    if (!id || map_get(&encoder->timeline.defined_graphs, id))
        return;
    map_put(&encoder->timeline.defined_graphs, id, true);
    const struct outline *outline = outline_at(id);
    stack_define(&encoder->stacks, &encoder->events.packets, outline->stack);
    struct event_writer *events = note_open(encoder, NOTE_GRAPH);
    event_add_number(events, KEY_GRAPH, ARG_UNSIGNED, id);
    if (outline->stack)
        stack_add_to_event(&encoder->stacks, events, outline->stack);
    event_close(events);
    for (size_t i = 0; i < outline->row_count; i++)
        write_nodes(encoder, NOTE_GRAPH_NODES, outline->rows[i], outline->rows[i].count);
}

void graph_add_launch(struct event_writer *events, arena_id id)
{
    struct graph_launch launch = graph_launch_at(id);
    if (launch.outline)
        event_add_number(events, KEY_GRAPH, ARG_UNSIGNED, launch.outline);
    if (launch.obstacle)
        event_add_word(events, KEY_OBSTACLE, obstacle_key(launch.obstacle));
    if (launch.is_twin)
        event_add_number(events, KEY_TWIN, ARG_BOOL, true);
}

static void add_node_fact(struct event_writer *events, unsigned position, bool is_count,
                          uint64_t value)
{
    static const char owner[] = "nodes";
    unsigned variant = 1 + 2 * position + is_count;
    uint32_t key = label_find(events, LABEL_KEY, owner, variant);
    if (!key) {
        char text[32];
        int length =
            snprintf(text, sizeof text, "nodes[%u].%s", position, is_count ? "count" : "name");
        key = label_define(events, LABEL_KEY, owner, variant, text, (size_t)length);
    }
    event_add(events, key, is_count ? ARG_UNSIGNED : ARG_LABEL, value);
}

void graph_add_census(struct event_writer *events, arena_id launch)
{
    name_id census = outline_at(graph_launch_at(launch).outline)->census;
    uint64_t total = 0;
    char *rest = census ? (char *)names_text(census) : "";
    for (unsigned position = 0; *rest >= '0' && *rest <= '9'; position++, rest++) {
        name_id name = (name_id)strtoul(rest, &rest, 10);
        uint64_t count = strtoul(rest + 1, &rest, 10);
        add_node_fact(events, position, false, demangled_label(events, LABEL_VALUE, name));
        add_node_fact(events, position, true, count);
        total += count;
    }
    if (census)
        event_add_number(events, "node_count", ARG_UNSIGNED, total);
}

void encode_earlier_nodes(struct encoder *encoder)
{
    struct map runs = {0};
    BUFFER_FOR_EACH(const struct call_tally, tally, &encoder->tallies.rows) {
        if (!tally_is_of_graph(tally->key) || tally->key.is_captured)
            continue;
        const struct outline *outline = outline_at(graph_launch_at(tally->key.name).outline);
        uint64_t launches = tally->all.count - tally->all.errors;
        for (size_t i = 0; launches && i < outline->row_count; i++) {
            const struct outline_row *row = &outline->rows[i];
            uint64_t key =
                (uint64_t)row->name << 32 | row->kind << 16 | row->source << 8 | row->target;
            map_put(&runs, key, map_get(&runs, key) + launches * row->count);
        }
    }
    for (size_t i = 0; i < runs.capacity; i++) {
        uint64_t key = runs.entries[i].key;
        if (runs.entries[i].value)
            write_nodes(encoder, NOTE_EARLIER_NODES,
                        (struct outline_row){(name_id)(key >> 32), .kind = (uint8_t)(key >> 16),
                                             (uint8_t)(key >> 8), (uint8_t)key},
                        runs.entries[i].value);
    }
    map_free(&runs);
}
