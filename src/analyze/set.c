#include "analyze/set.h"

#include <stdio.h>
#include <stdlib.h>

struct member {
    size_t key_size;
    _Alignas(8) char value[];
};

void *must_have(void *allocated)
{
    if (!allocated) {
        fputs("cutrace: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return allocated;
}

void *must_push(struct buffer *buffer, size_t size)
{
    return must_have(buffer_push(buffer, size));
}

void must_put(struct map *map, uint64_t key, uint64_t value)
{
    must_have(map_put(map, key, value) ? map : NULL);
}

const void *set_add(struct set *set, const void *value, size_t size, size_t key_size)
{
    uint64_t place = hash_text(value, key_size);
    for (const struct member *known; (known = as_pointer(map_get(&set->members, place))); place++)
        if (known->key_size == key_size && memcmp(known->value, value, key_size) == 0)
            return known->value;
    struct member *member = must_have(calloc(1, sizeof *member + size + 1));
    member->key_size = key_size;
    memcpy(member->value, value, size);
    must_put(&set->members, place, (uintptr_t)member);
    set->bytes += sizeof *member + size;
    return member->value;
}

void set_free(struct set *set)
{
    for (size_t i = 0; i < set->members.capacity; i++)
        free(as_pointer(set->members.entries[i].value));
    map_free(&set->members);
    set->bytes = 0;
}
