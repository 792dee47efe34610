// Accounts for every nanosecond of one device, from its first work to its last, by what was
// measured. It takes happenings in order. Start with all zeros.
#pragma once

#include "analysis/model/host.h"

struct time_split {
    uint64_t busy_ns;
    struct causes idle;
};

// One stretch, as it is accounted for.
struct charge {
    uint64_t from_ns, to_ns;
    enum {
        CHARGE_BUSY,
        CHARGE_IDLE,
        CHARGE_UNMEASURED,
        CHARGE_GUESSED_IDLE // Inside a stretch that was not measured.
    } kind;
    struct causes causes; // For idle time.
};

struct idle {
    uint64_t first_ns;
    uint64_t until_ns; // All before this is accounted for. Zero before the first work.
    uint64_t gap_from_ns, gap_until_ns;
    struct time_split measured;
    uint64_t unmeasured_ns;
    uint64_t blind_ns; // The part of that in which calls were not recorded either.
    struct causes guessed;
    // Work that was launched and has not started, and why the latest may be held up.
    int64_t queued;
    enum cause hold_up;
    uint64_t callback_from_ns, callback_until_ns;
    void (*listen)(void *context, const struct idle *idle, const struct charge *charge);
    void *context;
};

// Returns how long the device had been waiting for a host that was elsewhere.
uint64_t idle_take_launch(struct idle *idle, const struct host_thread *thread, uint64_t time_ns,
                          enum cause hold_up);
void idle_take_work(struct idle *idle, const struct happening *work);
void idle_take_gap(struct idle *idle, const struct happening *gap);
void idle_take_callback(struct idle *idle, const struct happening *callback);
// Takes a stretch in which the model has the device idle. It returns the same as idle_take_launch.
uint64_t idle_take_guess(struct idle *idle, const struct host_thread *thread, uint64_t from_ns,
                         uint64_t to_ns);
void idle_take_blind_time(struct idle *idle, uint64_t from_ns, uint64_t to_ns);
void idle_finish(struct idle *idle, uint64_t last_work_ns);
// What the unmeasured time is likely to hold, given the device's estimated busy time in all.
struct time_split idle_estimate(const struct idle *idle, uint64_t busy_ns);
