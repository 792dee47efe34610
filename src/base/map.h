// A hash map from integers to non-zero integers, for one thread at a time. All zeros is empty.
#pragma once

#include "base/common.h"

// 2^64 divided by the golden ratio. Multiplying by this spreads any pattern over the high bits.
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct map_entry {
    uint64_t key;
    uint64_t value;
};

struct map {
    struct map_entry *entries;
    size_t capacity;
    size_t count;
};

bool map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);
uint64_t hash_text(const char *text, size_t length);

static inline uint64_t hash_integer(uint64_t key)
{
    key *= GOLDEN_RATIO;
    key ^= key >> 32;
    key *= GOLDEN_RATIO;
    return key ^ (key >> 32);
}

static inline struct map_entry *map_probe(const struct map *map, uint64_t key)
{
    size_t at = hash_integer(key) & (map->capacity - 1);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

// Zero when the key is absent.
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? map_probe(map, key)->value : 0;
}
