// Accounts for every nanosecond of one device, from its first work to its last: by what was
// measured, and elsewhere by the model of its queues. It takes events in order. Start with all
// zeros.
#pragma once

#include "analysis/model/history.h"
#include "analysis/model/host.h"

struct time_split {
    uint64_t busy_ns;
    struct causes idle;
};

// Where a device's time went in some window.
struct device_usage {
    uint64_t span_ns;
    struct time_split measured;
    uint64_t unmeasured_ns;
    struct time_split estimated; // Of that. Any rest is unknown.
};

struct device {
    uint64_t first_ns;
    uint64_t until_ns; // All before this is accounted for. Zero before the first work.
    uint64_t gap_from_ns, gap_until_ns;
    bool has_open_gap; // That only untimed launches show.
    struct history measured, guessed_idle, guessed_busy;
    // Timed work that was launched and has not started, and why the latest may be held up.
    int64_t queued;
    enum cause hold_up;
    uint64_t callback_from_ns, callback_until_ns;
    uint64_t untimed_busy_ns; // The estimate for the whole run.
    bool has_every_call;
};

// For timed work. Returns how long the device had been waiting for a host that was elsewhere.
uint64_t device_take_launch(struct device *device, const struct host_thread *thread,
                            uint64_t time_ns, enum cause hold_up);
void device_take_work(struct device *device, const struct event *work);
void device_take_gap(struct device *device, uint64_t from_ns, uint64_t to_ns);
void device_take_callback(struct device *device, const struct event *callback);
// The model has the device idle then. It returns the same as device_take_launch().
uint64_t device_guess_idle(struct device *device, const struct host_thread *thread,
                           uint64_t from_ns, uint64_t to_ns);
// Takes each launch that was not timed, before the guesses that come with it.
void device_take_untimed_launch(struct device *device, uint64_t time_ns);
// The model has untimed work run then.
void device_guess_busy(struct device *device, uint64_t from_ns, uint64_t to_ns);
// No call was recorded then.
void device_take_blind_time(struct device *device, uint64_t from_ns, uint64_t to_ns);
void device_finish(struct device *device, uint64_t last_work_ns);
void device_thin(struct device *device, size_t most_samples);
void device_free(struct device *device);

uint64_t device_guessed_busy_ns(const struct device *device, uint64_t from_ns, uint64_t to_ns);
// After device_finish(), and once `untimed_busy_ns` and `has_every_call` are set.
struct device_usage device_usage_between(const struct device *device, uint64_t from_ns,
                                         uint64_t to_ns);
void device_usage_add(struct device_usage *sum, const struct device_usage *more);

static inline uint64_t usage_busy_ns(const struct device_usage *usage)
{
    return usage->measured.busy_ns + usage->estimated.busy_ns;
}

static inline uint64_t usage_idle_ns(const struct device_usage *usage, enum cause cause)
{
    return usage->measured.idle.ns[cause] + usage->estimated.idle.ns[cause];
}

static inline uint64_t usage_unknown_ns(const struct device_usage *usage)
{
    return usage->unmeasured_ns - usage->estimated.busy_ns - causes_total(&usage->estimated.idle);
}
