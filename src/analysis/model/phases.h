// A run's time, split by what the job was about. Start with all zeros.
#pragma once

#include "base/buffer.h"

enum phase {
    PHASE_START_UP, // Until the first launch.
    PHASE_WARM_UP,  // Until the steps settle: setting up, compiling and tuning.
    PHASE_STEADY,
    PHASE_PAUSE, // Between steps: evaluation, a checkpoint, or a rare stall.
    PHASE_END,   // After the last step, or the last work.
    PHASE_NOT_RECORDED,
    PHASE_COUNT
};

// A JSON key, and words for people.
extern const char *const phase_keys[PHASE_COUNT], *const phase_texts[PHASE_COUNT];

struct phase_span {
    uint64_t from_ns, to_ns;
    enum phase phase;
};

struct phases {
    struct buffer spans; // End to end, in order.
    uint64_t until_ns;   // Set it to the run's start.
    struct buffer unrecorded;
    size_t unrecorded_done;
};

// In order, and all before the first phases_extend().
void phases_add_unrecorded(struct phases *phases, uint64_t from_ns, uint64_t to_ns);
// The next phase lasts until then, except where nothing was recorded.
void phases_extend(struct phases *phases, enum phase phase, uint64_t to_ns);
// How much of a stretch of time lies in this phase, from 0 to 1.
double phases_share(const struct phases *phases, enum phase phase, uint64_t from_ns,
                    uint64_t to_ns);
enum phase phases_at(const struct phases *phases, uint64_t time_ns);
uint64_t phases_total_ns(const struct phases *phases, enum phase phase);
void phases_free(struct phases *phases);
