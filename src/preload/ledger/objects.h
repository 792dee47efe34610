// The table of live objects, found by kind and key. It expects the ledger's lock.
#pragma once

#include "pool/memory_log.h"

// Counted from 1; zero is no object.
typedef uint32_t object_id;

struct object {
    uint64_t key; // An address or a handle.
    union {
        uint64_t bytes;
        uint64_t context_id;
    };
    uint64_t made_ns;
    object_id next;
    site_id site; // Zero for one that is only known of, such as a primary context.
    // The context whose teardown releases it, or the physical memory of a mapping or a retain.
    object_id owner;
    uint32_t holds;  // Mappings and retains of it, or how often it was opened again.
    uint16_t claims; // Calls in flight that may release it.
    uint8_t kind;
    uint8_t device;
    bool is_live; // Otherwise its place is free, or is kept until `claims` is zero.
    bool is_findable;
    bool is_green : 1;
    bool is_on_host : 1; // Of a pool.
    bool is_released;    // Physical memory that lasts only for its mappings and retains.
};

struct objects {
    struct object **slabs;
    object_id *buckets;
    size_t bucket_count;
    object_id last_used;
    object_id first_free;
};

// Kinds that can be mistaken for each other share their keys, so a wrong free finds its object.
object_id objects_find(const struct objects *objects, enum memory_kind kind, uint64_t key);
// Zero if memory ran out. The new object hides older ones with its key.
object_id objects_add(struct objects *objects, struct object object);
void objects_hide(struct objects *objects, object_id id);
void objects_recycle(struct objects *objects, object_id id);
enum memory_kind objects_key_space(enum memory_kind kind);
uint64_t objects_hash(enum memory_kind kind, uint64_t key);

enum {
    SLAB_OBJECTS = 1 << 13
};

static inline struct object *objects_at(const struct objects *objects, object_id id)
{
    return &objects->slabs[id / SLAB_OBJECTS][id % SLAB_OBJECTS];
}
