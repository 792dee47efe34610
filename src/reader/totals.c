#include "reader/totals.h"

#include "support/heap.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum {
    MAX_ROWS = 160000,
    MAX_SHARED_ROWS = 4096,
    MAX_PATTERN = 1024
};
#define MAX_NAME_BYTES (32 * MIB)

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

static void without_numbers(const char *name, char pattern[MAX_PATTERN])
{
    size_t length = 0;
    while (*name && length < MAX_PATTERN - 1) {
        bool is_hexadecimal = name[0] == '0' && name[1] == 'x' && isxdigit((unsigned char)name[2]);
        size_t digits = is_hexadecimal ? 2 + strspn(name + 2, "0123456789abcdefABCDEF") : 0;
        while (isdigit((unsigned char)name[digits]))
            digits++;
        pattern[length++] = (char)(digits ? '#' : *name);
        name += digits ?: 1;
    }
    pattern[length] = '\0';
}

uint64_t totals_key_of_pattern(const char *name)
{
    char pattern[MAX_PATTERN];
    without_numbers(name, pattern);
    return hash_text(pattern, strlen(pattern));
}

static struct total *add_row(struct totals *totals, uint64_t key, const char *name,
                             const char *detail)
{
    size_t name_size = strlen(name) + 1, size = name_size + strlen(detail) + 1;
    struct total *row = MUST_PUSH(&totals->rows, struct total);
    row->name = memcpy(must_have(malloc(size)), name, name_size);
    row->detail = memcpy(row->name + name_size, detail, size - name_size);
    totals->name_bytes += size;
    must_put(&totals->positions, key, totals_count(totals));
    return row;
}

static struct total *find_or_add(struct totals *totals, const char *name, const char *detail)
{
    uint64_t key;
    struct total *row = search(totals, name, detail, &key);
    if (row || (totals_count(totals) < MAX_ROWS && totals->name_bytes < MAX_NAME_BYTES))
        return row ?: add_row(totals, key, name, detail);
    char pattern[MAX_PATTERN];
    without_numbers(name, pattern);
    name = pattern;
    if (!(row = search(totals, name, detail, &key)) && totals->shared_rows >= MAX_SHARED_ROWS)
        row = search(totals, name = "(other names)", detail = "", &key);
    totals->shared_rows += !row;
    return row ?: add_row(totals, key, name, detail);
}

bool totals_restore_row(struct totals *totals, const struct total *row)
{
    uint64_t key;
    if (search(totals, row->name, row->detail, &key) ||
        totals_count(totals) > MAX_ROWS + MAX_SHARED_ROWS)
        return false;
    total_add(add_row(totals, key, row->name, row->detail), row);
    return true;
}

struct total *totals_row(struct totals *totals, const char *name, const char *detail)
{
    uint32_t *recent = &totals->recent[(uintptr_t)name * GOLDEN_RATIO >> 56];
    struct total *row = *recent ? totals_at(totals, *recent - 1) : NULL;
    if (row && strcmp(row->name, name) == 0 &&
        (*detail ? strcmp(row->detail, detail) == 0 : !*row->detail))
        return row;
    row = find_or_add(totals, name, detail);
    *recent = totals_position(totals, row) + 1;
    return row;
}

void total_add(struct total *row, const struct total *more)
{
#define ADD(field) row->field += more->field
    ADD(count), ADD(errors), ADD(folded), ADD(dropped), ADD(unrecorded), ADD(captured);
    ADD(unfinished), ADD(bytes), ADD(host_ns), ADD(host_squares), ADD(timed), ADD(measured_ns);
    ADD(device_squares), ADD(expected), ADD(unbounded), ADD(unguessed), ADD(untimed),
        ADD(in_graphs), ADD(operations);
    // Whole numbers add up to the same in any order.
    row->device_ns += round(more->device_ns);
    row->error_ns += round(more->error_ns);
#undef ADD
    row->steady_processes += more->steady_processes;
    row->is_collective |= more->is_collective;
    row->directions |= more->directions;
    row->longest_ns = max_u64(row->longest_ns, more->longest_ns);
    row->longest_device_ns = max_u64(row->longest_device_ns, more->longest_device_ns);
}

// A bucket is a value's top eight bits, under the number of bits that were shifted out.
enum {
    KEPT_BITS = 8,
    BUCKET_BITS = 16,
    BUCKET_OF_HOST = 1 << 15
};

static unsigned shift_of(uint64_t bucket)
{
    return bucket % BUCKET_OF_HOST >> KEPT_BITS;
}

static void count_in_bucket(struct totals *totals, const struct total *row, unsigned side,
                            uint64_t ns)
{
    unsigned shift = 0;
    while (ns >> shift >> KEPT_BITS)
        shift++;
    uint64_t key = (uint64_t)totals_position(totals, row) << BUCKET_BITS | side |
                   shift << KEPT_BITS | ns >> shift;
    must_put(&totals->samples, key, map_get(&totals->samples, key) + 1);
}

void totals_add_host_sample(struct totals *totals, const struct total *row, uint64_t host_ns)
{
    count_in_bucket(totals, row, BUCKET_OF_HOST, host_ns);
}

void totals_add_sample(struct totals *totals, struct total *row, uint64_t device_ns)
{
    row->timed++;
    row->measured_ns += device_ns;
    row->device_squares += (double)device_ns * (double)device_ns;
    row->longest_device_ns = max_u64(row->longest_device_ns, device_ns);
    count_in_bucket(totals, row, 0, device_ns);
}

bool totals_add_bucket(struct totals *totals, struct map_entry bucket)
{
    uint64_t count = map_get(&totals->samples, bucket.key) + bucket.value;
    return bucket.key >> BUCKET_BITS < totals_count(totals) &&
           shift_of(bucket.key) <= 64 - KEPT_BITS && count &&
           map_put(&totals->samples, bucket.key, count);
}

// A name in `joined` is replaced by its pattern. That may be NULL.
static void add_rows(struct totals *totals, struct totals *more, const struct map *joined)
{
    uint32_t *positions = must_have(calloc(totals_count(more) + 1, sizeof *positions));
    BUFFER_FOR_EACH(const struct total, added, &more->rows) {
        char pattern[MAX_PATTERN];
        if (joined)
            without_numbers(added->name, pattern);
        bool is_joined = joined && map_get(joined, hash_text(pattern, strlen(pattern)));
        struct total *row = totals_row(totals, is_joined ? pattern : added->name, added->detail);
        total_add(row, added);
        positions[totals_position(more, added)] = totals_position(totals, row);
    }
    for (size_t i = 0; i < more->samples.capacity; i++) {
        struct map_entry bucket = more->samples.entries[i];
        if (bucket.value) {
            bucket.key = (uint64_t)positions[bucket.key >> BUCKET_BITS] << BUCKET_BITS |
                         (uint16_t)bucket.key;
            totals_add_bucket(totals, bucket);
        }
    }
    totals->shared_rows = max_u64(totals->shared_rows, more->shared_rows);
    free(positions);
    totals_free(more);
}

void totals_add(struct totals *totals, struct totals *more)
{
    if (totals_count(totals)) {
        add_rows(totals, more, NULL);
        return;
    }
    totals_free(totals);
    *totals = *more;
    *more = (struct totals){0};
    BUFFER_FOR_EACH(struct total, row, &totals->rows) {
        row->device_ns = round(row->device_ns);
        row->error_ns = round(row->error_ns);
    }
}

void totals_join_numbered(struct totals *totals, uint64_t least_rows, uint64_t most_count)
{
    struct map rows = {0}, counts = {0}, joined = {0};
    BUFFER_FOR_EACH(const struct total, row, &totals->rows) {
        char pattern[MAX_PATTERN];
        without_numbers(row->name, pattern);
        uint64_t key = hash_text(pattern, strlen(pattern));
        bool is_pattern = strcmp(pattern, row->name) == 0;
        must_put(&rows, key, map_get(&rows, key) + 1);
        must_put(&counts, key, map_get(&counts, key) + (is_pattern ? 1 : max_u64(row->count, 1)));
    }
    for (const struct map_entry *entry = rows.entries;
         entry && entry < rows.entries + rows.capacity; entry++)
        if (entry->value >= least_rows && map_get(&counts, entry->key) / entry->value <= most_count)
            must_put(&joined, entry->key, 1);
    map_free(&rows);
    map_free(&counts);
    if (joined.count) {
        struct totals apart = *totals;
        *totals = (struct totals){0};
        add_rows(totals, &apart, &joined);
    }
    map_free(&joined);
}

static int compare_keys(const void *left, const void *right)
{
    const struct map_entry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

struct buffer totals_buckets(const struct totals *totals)
{
    struct buffer buckets = {0};
    for (size_t i = 0; i < totals->samples.capacity; i++)
        if (totals->samples.entries[i].value)
            *MUST_PUSH(&buckets, struct map_entry) = totals->samples.entries[i];
    BUFFER_SORT(&buckets, struct map_entry, compare_keys);
    return buckets;
}

void totals_set_percentiles(struct totals *totals)
{
    struct buffer buckets = totals_buckets(totals);
    uint64_t previous = 0, below = 0;
    BUFFER_FOR_EACH(const struct map_entry, entry, &buckets) {
        struct map_entry bucket = *entry;
        struct total *row = totals_at(totals, bucket.key >> BUCKET_BITS);
        unsigned shift = shift_of(bucket.key);
        bool is_host = bucket.key & BUCKET_OF_HOST;
        uint64_t middle = ((uint64_t)(uint8_t)bucket.key << shift) + (UINT64_C(1) << shift) / 2;
        uint64_t ns = min_u64(middle, is_host ? row->longest_ns : row->longest_device_ns);
        uint64_t count = is_host ? row->count : row->timed;
        below = bucket.key / BUCKET_OF_HOST == previous ? below : 0;
        if (2 * below < count)
            *(is_host ? &row->host_median_ns : &row->median_ns) = ns;
        if (100 * below < 99 * count)
            *(is_host ? &row->host_p99_ns : &row->p99_ns) = ns;
        below += bucket.value;
        previous = bucket.key / BUCKET_OF_HOST;
    }
    buffer_free(&buckets);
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
    totals_set_percentiles(totals);
    map_free(&totals->samples);
    map_free(&totals->positions);
    BUFFER_SORT(&totals->rows, struct total, compare_rows);
}

void totals_free(struct totals *totals)
{
    for (size_t i = 0; i < totals_count(totals); i++)
        free(totals_at(totals, i)->name);
    buffer_free(&totals->rows);
    map_free(&totals->samples);
    map_free(&totals->positions);
    *totals = (struct totals){0};
}
