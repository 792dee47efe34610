#include "base/arena/intern.h"

#include "base/map.h"

#include <string.h>

enum {
    BUCKET_COUNT = 1 << 15
};

static _Atomic arena_id buckets[BUCKET_COUNT];

static arena_id find_between(arena_id id, arena_id end, const void *bytes, size_t size)
{
    for (; id != end; id = interned_at(id)->next)
        if (interned_at(id)->size == size && memcmp(interned_bytes(id), bytes, size) == 0)
            return id;
    return 0;
}

arena_id intern(const void *bytes, size_t size, size_t arena_limit)
{
    _Atomic arena_id *bucket = &buckets[hash_text(bytes, size) % BUCKET_COUNT];
    arena_id head = atomic_load(bucket);
    arena_id known = find_between(head, 0, bytes, size);
    if (known || arena_used() >= arena_limit)
        return known;
    arena_id id = arena_allocate(sizeof(struct interned) + size + 1);
    if (!id)
        return 0;
    struct interned *copy = arena_at(id);
    copy->size = (uint32_t)size;
    memcpy(copy->bytes, bytes, size);

    arena_publish(id, sizeof *copy + size + 1);
    do {
        copy->next = head;
        if (atomic_compare_exchange_weak(bucket, &head, id))
            return id;
    } while (!(known = find_between(head, copy->next, bytes, size)));
    return known;
}
