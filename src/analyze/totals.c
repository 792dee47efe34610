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

// A bucket is a value's top eight bits, under the number of bits that were shifted out.
enum {
    KEPT_BITS = 8,
    BUCKET_BITS = 16,
    MAX_BUCKETS = 1 << 24
};

bool totals_add_sample(struct totals *totals, struct total *row, uint64_t device_ns)
{
    row->timed++;
    row->measured_ns += device_ns;
    row->longest_device_ns = max_u64(row->longest_device_ns, device_ns);
    unsigned shift = 0;
    while (device_ns >> shift >> KEPT_BITS)
        shift++;
    uint64_t key = (uint64_t)(row - totals_at(totals, 0)) << BUCKET_BITS | shift << KEPT_BITS |
                   device_ns >> shift;
    return totals->samples.count < MAX_BUCKETS &&
           map_put(&totals->samples, key, map_get(&totals->samples, key) + 1);
}

static int compare_keys(const void *left, const void *right)
{
    const struct map_entry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static void set_percentiles(struct totals *totals)
{
    struct map *samples = &totals->samples;
    if (samples->count)
        qsort(samples->entries, samples->capacity, sizeof *samples->entries, compare_keys);
    uint64_t previous = 0, below = 0;
    for (size_t i = 0; i < samples->capacity; i++) {
        struct map_entry bucket = samples->entries[i];
        if (!bucket.value)
            continue;
        struct total *row = totals_at(totals, bucket.key >> BUCKET_BITS);
        unsigned shift = (uint8_t)(bucket.key >> KEPT_BITS);
        uint64_t middle = ((uint64_t)(uint8_t)bucket.key << shift) + (UINT64_C(1) << shift) / 2;
        below = bucket.key >> BUCKET_BITS == previous ? below : 0;
        if (2 * below < row->timed)
            row->median_ns = min_u64(middle, row->longest_device_ns);
        if (100 * below < 99 * row->timed)
            row->p99_ns = min_u64(middle, row->longest_device_ns);
        below += bucket.value;
        previous = bucket.key >> BUCKET_BITS;
    }
    map_free(samples);
}

static int compare_rows(const void *left, const void *right)
{
    const struct total *a = left, *b = right;
    if (a->device_ns != b->device_ns)
        return a->device_ns > b->device_ns ? -1 : 1;
    if (a->host_ns != b->host_ns)
        return a->host_ns > b->host_ns ? -1 : 1;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->name, b->name) ?: strcmp(a->detail, b->detail);
}

void totals_sort(struct totals *totals)
{
    set_percentiles(totals);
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
    map_free(&totals->samples);
    map_free(&totals->positions);
}
