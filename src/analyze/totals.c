#include "analyze/totals.h"

#include <stdlib.h>

#define MAX_NAME_BYTES (512 * MIB)

struct total *totals_row(struct totals *totals, const char *name, const char *detail)
{
    uint64_t key = hash_text(name, strlen(name)) + 31 * hash_text(detail, strlen(detail));
    for (uint64_t position; (position = map_get(&totals->positions, key)); key++) {
        struct total *row = totals_at(totals, position - 1);
        if (strcmp(row->name, name) == 0 && strcmp(row->detail, detail) == 0)
            return row;
    }
    totals->name_bytes += sizeof(struct total) + strlen(name) + strlen(detail);
    struct total *row =
        totals->name_bytes <= MAX_NAME_BYTES ? buffer_push(&totals->rows, sizeof *row) : NULL;
    if (!row)
        return NULL;
    row->name = strdup(name);
    row->detail = strdup(detail);
    if (row->name && row->detail && map_put(&totals->positions, key, totals_count(totals)))
        return row;
    free(row->name);
    free(row->detail);
    totals->rows.size -= sizeof *row;
    return NULL;
}

static int compare_rows(const void *left, const void *right)
{
    const struct total *a = left, *b = right;
    if (a->host_ns != b->host_ns)
        return a->host_ns > b->host_ns ? -1 : 1;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->name, b->name) ?: strcmp(a->detail, b->detail);
}

void totals_sort(struct totals *totals)
{
    map_free(&totals->positions);
    if (totals_count(totals))
        qsort(totals->rows.data, totals_count(totals), sizeof(struct total), compare_rows);
}

void totals_free(struct totals *totals)
{
    for (size_t i = 0; i < totals_count(totals); i++) {
        free(totals_at(totals, i)->name);
        free(totals_at(totals, i)->detail);
    }
    buffer_free(&totals->rows);
    map_free(&totals->positions);
}
