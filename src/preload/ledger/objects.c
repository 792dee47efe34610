#include "preload/ledger/objects.h"

#include "base/map.h"
#include "base/memory.h"

enum {
    MAX_SLABS = 1 << 16,
    FIRST_BUCKETS = 1 << 10
};

enum memory_kind objects_key_space(enum memory_kind kind)
{
    switch (kind) {
    case KIND_pitched:
    case KIND_managed:
    case KIND_pinned:
    case KIND_registered:
    case KIND_async:
    case KIND_graph_memory:
    case KIND_ipc:
    case KIND_external_buffer:
        return KIND_device;
    case KIND_mipmap:
    case KIND_external_mipmap:
        return KIND_array;
    case KIND_multicast:
        return KIND_virtual;
    default:
        return kind;
    }
}

uint64_t objects_hash(enum memory_kind kind, uint64_t key)
{
    return hash_integer(key + objects_key_space(kind) * GOLDEN_RATIO);
}

static object_id *bucket_of(const struct objects *objects, enum memory_kind kind, uint64_t key)
{
    return &objects->buckets[objects_hash(kind, key) & (objects->bucket_count - 1)];
}

object_id objects_find(const struct objects *objects, enum memory_kind kind, uint64_t key)
{
    for (object_id id = objects->buckets ? *bucket_of(objects, kind, key) : 0; id;) {
        const struct object *object = objects_at(objects, id);
        if (object->key == key && objects_key_space(object->kind) == objects_key_space(kind))
            return id;
        id = object->next;
    }
    return 0;
}

static void link_object(struct objects *objects, object_id id)
{
    struct object *object = objects_at(objects, id);
    object_id *bucket = bucket_of(objects, object->kind, object->key);
    object->next = *bucket;
    *bucket = id;
}

// If this fails, the chains only get longer.
static void add_buckets(struct objects *objects)
{
    size_t count = max_u64(FIRST_BUCKETS, 2 * objects->bucket_count);
    object_id *buckets = memory_zeroed(count * sizeof *buckets);
    if (!buckets)
        return;
    memory_free(objects->buckets);
    objects->buckets = buckets;
    objects->bucket_count = count;
    for (object_id id = 1; id <= objects->last_used; id++)
        if (objects_at(objects, id)->is_findable)
            link_object(objects, id);
}

static object_id take_place(struct objects *objects)
{
    object_id id = objects->first_free;
    if (id) {
        objects->first_free = objects_at(objects, id)->next;
        return id;
    }
    if (objects->last_used == objects->bucket_count)
        add_buckets(objects);
    if (!objects->slabs)
        objects->slabs = memory_zeroed(MAX_SLABS * sizeof(void *));
    size_t slab = (objects->last_used + 1) / SLAB_OBJECTS;
    if (!objects->buckets || !objects->slabs || slab == MAX_SLABS)
        return 0;
    if (!objects->slabs[slab])
        objects->slabs[slab] = memory_zeroed(SLAB_OBJECTS * sizeof(struct object));
    return objects->slabs[slab] ? ++objects->last_used : 0;
}

object_id objects_add(struct objects *objects, struct object object)
{
    object_id id = take_place(objects);
    if (id) {
        object.is_live = object.is_findable = true;
        *objects_at(objects, id) = object;
        link_object(objects, id);
    }
    return id;
}

void objects_hide(struct objects *objects, object_id id)
{
    struct object *object = objects_at(objects, id);
    if (!object->is_findable)
        return;
    object_id *link = bucket_of(objects, object->kind, object->key);
    while (*link != id)
        link = &objects_at(objects, *link)->next;
    *link = object->next;
    object->is_findable = false;
}

void objects_recycle(struct objects *objects, object_id id)
{
    *objects_at(objects, id) = (struct object){.next = objects->first_free};
    objects->first_free = id;
}
