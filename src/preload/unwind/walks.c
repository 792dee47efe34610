#include "preload/unwind/walks.h"

#include "base/os/pages.h"
#include "preload/unwind/native.h"

// A step is a return address, below its offset in words.
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)
#define STORE_BYTES (4 * MIB)
enum {
    ADDRESS_BITS = 48,
    BUCKET_COUNT = 1 << 13,
    MOST_PROBES = 24
};

// It never changes once it is listed.
struct known_walk {
    uint64_t key;
    const struct known_walk *next;
    stack_id stack;
    uint32_t count;
    uint64_t steps[];
};

static _Atomic(const struct known_walk *) buckets[BUCKET_COUNT];
static _Atomic(char *) store;
static _Atomic size_t store_used;

void walk_trail_add(struct walk_trail *trail, uintptr_t address)
{
    uint64_t offset = (address - trail->sp) / sizeof(uint64_t);
    trail->is_unfit |= offset > UINT16_MAX || trail->count == WALK_MAX_STEPS;
    if (!trail->is_unfit)
        trail->offsets[trail->count++] = (uint16_t)offset;
}

// Not instrumented: where the stacks differ, it reads what AddressSanitizer has fenced off.
RUNS_FIRST static bool is_same_walk(const struct known_walk *walk, uintptr_t sp)
{
    const uint64_t *words = as_pointer(sp);
    if (!native_is_readable(sp, (uintptr_t)&words[walk->steps[walk->count - 1] >> ADDRESS_BITS]))
        return false;
    for (const uint64_t *step = walk->steps; step < walk->steps + walk->count; step++)
        if ((words[*step >> ADDRESS_BITS] ^ *step) & ADDRESS_MASK)
            return false;
    return true;
}

stack_id walks_recall(uint64_t key, uintptr_t sp)
{
    const struct known_walk *walk = atomic_load(&buckets[key % BUCKET_COUNT]);
    for (size_t probes = 0; walk && probes < MOST_PROBES; walk = walk->next, probes++)
        if (walk->key == key && is_same_walk(walk, sp))
            return walk->stack;
    return 0;
}

// NULL once the store is full.
static void *take_room(size_t size)
{
    char *start = atomic_load(&store), *none = NULL;
    if (!start && (start = pages_map_private(STORE_BYTES, PROT_READ | PROT_WRITE)) &&
        !atomic_compare_exchange_strong(&store, &none, start)) {
        pages_unmap(start, STORE_BYTES);
        start = none;
    }
    size_t used = atomic_fetch_add(&store_used, size);
    return start && used + size <= STORE_BYTES ? start + used : NULL;
}

RUNS_FIRST void walks_remember(uint64_t key, const struct walk_trail *trail, stack_id stack)
{
    size_t size = trail->count * sizeof(uint64_t);
    struct known_walk *walk = size && !trail->is_unfit ? take_room(sizeof *walk + size) : NULL;
    if (!walk)
        return;
    _Atomic(const struct known_walk *) *bucket = &buckets[key % BUCKET_COUNT];
    *walk = (struct known_walk){key, atomic_load(bucket), stack, (uint32_t)trail->count};
    const uint64_t *words = as_pointer(trail->sp);
    for (size_t i = 0; i < trail->count; i++)
        walk->steps[i] =
            (uint64_t)trail->offsets[i] << ADDRESS_BITS | (words[trail->offsets[i]] & ADDRESS_MASK);
    while (!atomic_compare_exchange_weak(bucket, &walk->next, walk))
        continue;
}
