// Running sums over time, from which those of any window can be read. Memory is bounded: when there
// are too many samples, close ones are dropped, and what lies between two is taken to be even. A
// long stretch keeps both its edges, so it stays exact. Start with all zeros.
#pragma once

#include "base/buffer.h"

enum {
    HISTORY_COLUMNS = 9
};

struct history_sample {
    uint64_t time_ns;
    uint64_t sums[HISTORY_COLUMNS];
};

struct history {
    struct buffer samples;
    struct history_sample latest;
    uint64_t sampled_ns, resolution_ns;
};

void history_sample(struct history *history, uint64_t from_ns);

// Returns the sums, for the caller to add this stretch's amounts to. Stretches come in order of
// time, and one that starts too early is moved up.
static inline uint64_t *history_extend(struct history *history, uint64_t from_ns, uint64_t to_ns)
{
    from_ns = max_u64(from_ns, history->latest.time_ns);
    to_ns = max_u64(to_ns, from_ns);
    if (UNLIKELY(to_ns - history->sampled_ns >= history->resolution_ns))
        history_sample(history, from_ns);
    history->latest.time_ns = to_ns;
    return history->latest.sums;
}

// Its `time_ns` is not set.
struct history_sample history_between(const struct history *history, uint64_t from_ns,
                                      uint64_t to_ns);
// Gives up detail until at most this many samples are left. The whole sums stay exact.
void history_thin(struct history *history, size_t most);
