#include "support/set.h"

#include <stdlib.h>

struct member {
    size_t key_size;
    _Alignas(8) char value[];
};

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
