// Calls are stamped in ticks, which are cheap to read. A clock_scale turns them into
// CLOCK_BOOTTIME nanoseconds, which is Perfetto's clock.
#pragma once

#include "base/cpu_x86_64.h"

extern bool clock_uses_cycles;

// Picks the cycle counter if it is stable. Call it before any tick is read.
void clock_choose(void);
const char *clock_name(void);
uint64_t clock_now_ns(void);

static inline uint64_t clock_ticks(void)
{
    return LIKELY(clock_uses_cycles) ? cycles_now() : clock_now_ns();
}

struct clock_reading {
    uint64_t ticks;
    uint64_t ns;
};

// Owned by one thread. It is exact near its last update, so update it before each use.
struct clock_scale {
    struct clock_reading older;
    struct clock_reading old;
    struct clock_reading latest;
    double ns_per_tick;
};

struct clock_reading clock_read_both(void);
void clock_scale_start(struct clock_scale *scale, struct clock_reading now);
void clock_scale_update(struct clock_scale *scale, struct clock_reading now);

static inline uint64_t clock_scale_ns(const struct clock_scale *scale, uint64_t ticks)
{
    int64_t elapsed = (int64_t)(ticks - scale->latest.ticks);
    return scale->latest.ns + (uint64_t)(int64_t)((double)elapsed * scale->ns_per_tick);
}
