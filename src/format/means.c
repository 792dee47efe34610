#include "format/means.h"

#include "format/schema.h"

enum {
    MEANS_KEY = 1,
    MEANS_COUNT,
    MEANS_SUM,
    MEANS_LONGEST,
    MEANS_SQUARES,
    MEANS_BY_EVENTS,
    MEANS_PAGEABLE,
    MEANS_UPLOADS,
    MEANS_DOWNLOADS
};

struct group_timings {
    uint64_t key;
    struct timings timings;
};

uint64_t group_key_of_name(enum group_kind kind, const char *name)
{
    uint64_t key = kind;
    for (; *name; name++)
        key = group_key_fold(key, (uint8_t)*name);
    return key;
}

struct timings timings_of(uint64_t ns, bool is_exact, bool is_pageable, const char *direction)
{
    return (struct timings){.count = 1,
                            .sum_ns = ns,
                            .longest_ns = ns,
                            .sum_of_squares = (double)ns * (double)ns,
                            .by_events = !is_exact,
                            .pageable = is_pageable,
                            .uploads = strcmp(direction, "HtoD") == 0,
                            .downloads = strcmp(direction, "DtoH") == 0};
}

void timings_add(struct timings *sum, const struct timings *more)
{
    sum->count += more->count;
    sum->sum_ns += more->sum_ns;
    sum->longest_ns = max_u64(sum->longest_ns, more->longest_ns);
    sum->sum_of_squares += more->sum_of_squares;
    sum->by_events += more->by_events;
    sum->pageable += more->pageable;
    sum->uploads += more->uploads;
    sum->downloads += more->downloads;
}

static struct group_timings *group_at(const struct means *means, size_t position)
{
    return &BUFFER_ITEMS(&means->each, struct group_timings)[position];
}

void means_add(struct means *means, uint64_t key, const struct timings *timings, size_t most)
{
    size_t count = means->positions.count, position = map_get(&means->positions, key);
    if (position) {
        timings_add(&group_at(means, position - 1)->timings, timings);
    } else if (count < most && buffer_reserve(&means->each, sizeof(struct group_timings)) &&
               map_put(&means->positions, key, count + 1)) {
        buffer_append(&means->each, &(struct group_timings){key, *timings},
                      sizeof(struct group_timings));
    }
}

const struct timings *means_find(const struct means *means, uint64_t key)
{
    size_t position = map_get(&means->positions, key);
    return position ? &group_at(means, position - 1)->timings : NULL;
}

void means_free(struct means *means)
{
    buffer_free(&means->each);
    map_free(&means->positions);
}

void means_write(const struct means *means, size_t position, struct buffer *packet)
{
    const struct group_timings *group = group_at(means, position);
    const struct timings *timings = &group->timings;
    uint64_t squares;
    memcpy(&squares, &timings->sum_of_squares, sizeof squares);
    size_t start = proto_open(packet, PACKET_MEANS);
    proto_put(packet, MEANS_KEY, WIRE_FIXED64, group->key);
    proto_put_varint(packet, MEANS_COUNT, timings->count);
    proto_put_varint(packet, MEANS_SUM, timings->sum_ns);
    proto_put_varint(packet, MEANS_LONGEST, timings->longest_ns);
    proto_put(packet, MEANS_SQUARES, WIRE_FIXED64, squares);
    proto_put_varint(packet, MEANS_BY_EVENTS, timings->by_events);
    proto_put_varint(packet, MEANS_PAGEABLE, timings->pageable);
    proto_put_varint(packet, MEANS_UPLOADS, timings->uploads);
    proto_put_varint(packet, MEANS_DOWNLOADS, timings->downloads);
    proto_close(packet, start);
}

uint64_t means_read(struct bytes fields, struct timings *timings)
{
    *timings = (struct timings){.count = proto_find(fields, MEANS_COUNT).value,
                                .sum_ns = proto_find(fields, MEANS_SUM).value,
                                .longest_ns = proto_find(fields, MEANS_LONGEST).value,
                                .by_events = proto_find(fields, MEANS_BY_EVENTS).value,
                                .pageable = proto_find(fields, MEANS_PAGEABLE).value,
                                .uploads = proto_find(fields, MEANS_UPLOADS).value,
                                .downloads = proto_find(fields, MEANS_DOWNLOADS).value};
    uint64_t squares = proto_find(fields, MEANS_SQUARES).value;
    memcpy(&timings->sum_of_squares, &squares, sizeof squares);
    return proto_find(fields, MEANS_KEY).value;
}
