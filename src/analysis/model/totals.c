#include "analysis/model/totals.h"

#include <math.h>
#include <stdlib.h>

#define MAX_NAME_BYTES (512 * MIB)

// `key` becomes the place where it is, or where it would go.
static struct total *search(const struct totals *totals, const char *name, const char *detail,
                            uint64_t *key)
{
    *key = hash_text(name, strlen(name)) + 31 * hash_text(detail, strlen(detail));
    for (uint64_t position; (position = map_get(&totals->positions, *key)); ++*key) {
        struct total *row = totals_at(totals, position - 1);
        if (strcmp(row->name, name) == 0 && strcmp(row->detail, detail) == 0)
            return row;
    }
    return NULL;
}

const struct total *totals_find(const struct totals *totals, const char *name, const char *detail)
{
    return search(totals, name, detail, &(uint64_t){0});
}

static struct total *find_or_add(struct totals *totals, const char *name, const char *detail)
{
    uint64_t key;
    struct total *known = search(totals, name, detail, &key);
    if (known)
        return known;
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

struct total *totals_row(struct totals *totals, const char *name, const char *detail)
{
    uint32_t *recent = &totals->recent[(uintptr_t)name * GOLDEN_RATIO >> 56];
    struct total *row = *recent ? totals_at(totals, *recent - 1) : NULL;
    if (row && strcmp(row->name, name) == 0 &&
        (*detail ? strcmp(row->detail, detail) == 0 : !*row->detail))
        return row;
    row = find_or_add(totals, name, detail);
    *recent = row ? (uint32_t)(row - totals_at(totals, 0)) + 1 : 0;
    return row;
}

void total_add(struct total *row, const struct total *more)
{
#define ADD(field) row->field += more->field
    ADD(count), ADD(errors), ADD(folded), ADD(dropped), ADD(unrecorded), ADD(captured);
    ADD(unfinished), ADD(bytes), ADD(host_ns), ADD(host_squares), ADD(timed), ADD(measured_ns);
    ADD(device_squares), ADD(unguessed), ADD(untimed), ADD(in_graphs), ADD(operations);
    // Whole numbers add up to the same in any order.
    row->device_ns += round(more->device_ns);
    row->error_ns += round(more->error_ns);
#undef ADD
    row->is_collective |= more->is_collective;
    row->longest_ns = max_u64(row->longest_ns, more->longest_ns);
    row->longest_device_ns = max_u64(row->longest_device_ns, more->longest_device_ns);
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
    row->device_squares += (double)device_ns * (double)device_ns;
    row->longest_device_ns = max_u64(row->longest_device_ns, device_ns);
    unsigned shift = 0;
    while (device_ns >> shift >> KEPT_BITS)
        shift++;
    uint64_t key = (uint64_t)(row - totals_at(totals, 0)) << BUCKET_BITS | shift << KEPT_BITS |
                   device_ns >> shift;
    return totals_add_bucket(totals, (struct map_entry){key, 1});
}

bool totals_add_bucket(struct totals *totals, struct map_entry bucket)
{
    uint64_t count = map_get(&totals->samples, bucket.key) + bucket.value;
    return totals->samples.count < MAX_BUCKETS &&
           bucket.key >> BUCKET_BITS < totals_count(totals) &&
           (uint8_t)(bucket.key >> KEPT_BITS) <= 64 - KEPT_BITS && count &&
           map_put(&totals->samples, bucket.key, count);
}

bool totals_add(struct totals *totals, const struct totals *more)
{
    struct buffer positions = {0};
    bool fits = true;
    BUFFER_FOR_EACH(const struct total, added, &more->rows) {
        struct total *row = fits ? totals_row(totals, added->name, added->detail) : NULL;
        uint64_t *position = buffer_push(&positions, sizeof *position);
        if ((fits = row && position)) {
            total_add(row, added);
            *position = (uint64_t)(row - totals_at(totals, 0));
        }
    }
    for (size_t i = 0; fits && positions.size && i < more->samples.capacity; i++) {
        struct map_entry bucket = more->samples.entries[i];
        if (bucket.value) {
            uint64_t position = BUFFER_ITEMS(&positions, uint64_t)[bucket.key >> BUCKET_BITS];
            bucket.key = position << BUCKET_BITS | (uint16_t)bucket.key;
            fits = totals_add_bucket(totals, bucket);
        }
    }
    buffer_free(&positions);
    return fits;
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
