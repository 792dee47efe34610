// Calls are stamped in ticks, which are cheap to read. A clock_scale turns them into
// CLOCK_BOOTTIME nanoseconds, which is Perfetto's clock.
#pragma once

#include "base/os/cpu.h"

extern HIDDEN bool clock_uses_cycles;
// A guess until the writer thread has measured it.
extern _Atomic uint64_t clock_ticks_per_ms;

// Picks the cycle counter if it is stable. Call it before any tick is read.
void clock_choose(void);

uint64_t clock_now_ns(void);

static inline uint64_t clock_ticks(void)
{
    return LIKELY(clock_uses_cycles) ? cycles_now() : clock_now_ns();
}

struct clock_reading {
    uint64_t ticks;
    uint64_t ns;
};

enum {
    CLOCK_HISTORY = 1 << 14
};

// Owned by one thread. It joins its readings with straight lines, so it follows any drift, and
// gives the same time for the same ticks whenever it is asked. Update it before each use.
struct clock_scale {
    struct clock_reading history[CLOCK_HISTORY];
    uint64_t count;
    struct clock_reading latest;
};

struct clock_reading clock_read_both(void);
void clock_scale_update(struct clock_scale *scale, struct clock_reading now);
void clock_publish_rate(const struct clock_scale *scale);
uint64_t clock_scale_ns(const struct clock_scale *scale, uint64_t ticks);
uint64_t clock_scale_ticks(const struct clock_scale *scale, uint64_t ns);
struct clock_reading clock_scale_oldest(const struct clock_scale *scale);
// False for ticks from before its history, whose time is only approximate.
bool clock_scale_remembers(const struct clock_scale *scale, uint64_t ticks);
