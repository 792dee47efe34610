#include "base/map.h"

#include "base/memory.h"

#include <string.h>

static bool grow(struct map *map)
{
    struct map larger = {.capacity = max_u64(128, 2 * map->capacity), .count = map->count};
    larger.entries = memory_zeroed(larger.capacity * sizeof(struct map_entry));
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].value)
            *map_probe(&larger, map->entries[i].key) = map->entries[i];
    memory_free(map->entries);
    *map = larger;
    return true;
}

bool map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    struct map_entry *entry = map_probe(map, key);
    map->count += !entry->value;
    *entry = (struct map_entry){key, value};
    return true;
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_get(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(map_probe(map, key) - map->entries);
    // Later entries of the run move up, unless that would put them before their own place.
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - hash_integer(map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole] = (struct map_entry){0};
    map->count--;
}

void map_free(struct map *map)
{
    memory_free(map->entries);
    *map = (struct map){0};
}

uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        hash = hash_integer(hash ^ word);
    }
    uint64_t tail = 0;
    for (; at < length; at++)
        tail = tail << 8 | (uint8_t)text[at];
    return hash_integer(hash ^ tail);
}
