#include "analysis/time/hotspots.h"

#include "analysis/time/sharing.h"
#include "support/heap.h"

#include <stdlib.h>

static void add_sums(struct hotspot_sums *sums, const struct hotspot_sums *more)
{
#define ADD(field) sums->field += more->field
    ADD(count), ADD(ns), ADD(backward_ns), ADD(noise_ns), ADD(error_ns), ADD(unbounded),
        ADD(idle_ns);
#undef ADD
}

const struct hotspot *hotspots_find(const struct hotspots *table, uint64_t key)
{
    uint64_t position = map_get(&table->positions, key);
    return position ? &BUFFER_ITEMS(&table->rows, struct hotspot)[position - 1] : NULL;
}

void hotspots_add_row(struct hotspots *table, const struct hotspot *row)
{
    struct hotspot *known = (struct hotspot *)hotspots_find(table, row->key);
    if (!known && table->positions.count >= MAX_HOTSPOTS) {
        add_sums(&table->rest, &row->sums);
    } else if (!known) {
        known = MUST_PUSH(&table->rows, struct hotspot);
        *known = *row;
        known->name = must_have(strdup(row->name));
        must_put(&table->positions, row->key, table->positions.count + 1);
    } else {
        add_sums(&known->sums, &row->sums);
        if (row->shown_ns > known->shown_ns)
            memcpy(known->frames, row->frames, sizeof row->frames);
        known->shown_ns = max_u64(known->shown_ns, row->shown_ns);
    }
}

void hotspots_add(struct hotspots *table, struct hotspots *more)
{
    BUFFER_FOR_EACH(const struct hotspot, row, &more->rows)
        hotspots_add_row(table, row);
    table->total_ns += more->total_ns;
    add_sums(&table->rest, &more->rest);
    hotspots_free(more);
}

static int compare_rows(const void *a, const void *b)
{
    const struct hotspot *first = a, *second = b;
    const uint64_t keys[][2] = {{first->sums.ns, second->sums.ns},
                                {first->sums.idle_ns, second->sums.idle_ns},
                                {first->sums.count, second->sums.count},
                                {first->key, second->key}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] > keys[i][1] ? -1 : 1;
    return 0;
}

void hotspots_finish(struct hotspots *table, uint64_t shared_ns)
{
    BUFFER_FOR_EACH(struct hotspot, row, &table->rows)
        row->sums.error_ns += sharing_error_ns(row->sums.ns, shared_ns);
    map_free(&table->positions);
    BUFFER_SORT(&table->rows, struct hotspot, compare_rows);
}

void hotspots_free(struct hotspots *table)
{
    BUFFER_FOR_EACH(struct hotspot, row, &table->rows)
        free(row->name);
    buffer_free(&table->rows);
    map_free(&table->positions);
    *table = (struct hotspots){0};
}
