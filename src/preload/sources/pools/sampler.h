// Chooses which of a pool's blocks get a stack and a place in the ledger. docs/memory.md gives the
// rules. One thread at a time. All zeros is the start.
#pragma once

#include "base/allowance.h"

enum {
    CLASSES_PER_DOUBLING = 4,
    SIZE_CLASSES = 64 * CLASSES_PER_DOUBLING,
    REMEMBERED_ROUNDS = 8,
    HINT_BITS = 256
};

// Time is counted in blocks, and cut into rounds. A floor is the least that was live in a round.
struct sampler {
    uint64_t made, round_end;
    uint64_t bytes_left; // Until the next sample by bytes.
    uint64_t floor;

    uint64_t round_start, made_bytes, period, draws;
    uint64_t floors[REMEMBERED_ROUNDS], rounds, rises;
    uint64_t closer_looks_left, alert_end;
    struct allowance alerts;
    bool has_no_free_blocks, is_thin;

    struct size_class {
        _Alignas(64) int64_t live;
        int64_t floor;
        uint64_t gate; // A larger block is shown to sampler_choose().
        // A bit for the hash of each followed block, on the cache line that its free needs anyway.
        _Atomic uint64_t hints[HINT_BITS / 64];
    } classes[SIZE_CLASSES];
    struct class_history {
        int64_t floor;
        uint64_t largest, watched_until_round;
    } histories[SIZE_CLASSES];
};

enum choice {
    NOT_CHOSEN,
    CHOSEN,
    CHOSEN_BY_BYTES, // The common budget pays.
    CHOSEN_BY_ALERT  // `alerts` pays.
};

static ALWAYS_INLINE size_t size_class_of(uint64_t bytes)
{
    size_t top = 63 - (size_t)__builtin_clzll(bytes | CLASSES_PER_DOUBLING);
    return top * CLASSES_PER_DOUBLING + (bytes >> (top - 2)) % CLASSES_PER_DOUBLING;
}

// True if the new block is counted and not chosen. Otherwise nothing has changed.
static ALWAYS_INLINE bool sampler_passes(struct sampler *sampler, uint64_t bytes)
{
    struct size_class *class = &sampler->classes[size_class_of(bytes)];
    if (UNLIKELY(bytes > class->gate || bytes >= sampler->bytes_left ||
                 sampler->made == sampler->round_end))
        return false;
    class->live += (int64_t)bytes;
    sampler->bytes_left -= bytes;
    sampler->made_bytes += bytes;
    sampler->made++;
    return true;
}

// Counts any new block.
enum choice sampler_choose(struct sampler *sampler, uint64_t bytes, bool grew_the_pool);

static ALWAYS_INLINE void sampler_see_total(struct sampler *sampler, uint64_t in_use)
{
    sampler->floor = min_u64(sampler->floor, in_use);
}

static ALWAYS_INLINE void sampler_see_free(struct sampler *sampler, uint64_t bytes)
{
    struct size_class *class = &sampler->classes[size_class_of(bytes)];
    class->live -= (int64_t)bytes;
    class->floor = class->live < class->floor ? class->live : class->floor;
}
