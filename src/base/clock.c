#include "base/clock.h"

#include "base/files.h"

#include <string.h>
#include <time.h>

bool clock_uses_cycles;

// The kernel watches the counter, and takes it off this list if cores disagree or it wanders.
static bool kernel_trusts_cycles(void)
{
    char list[256] = " ";
    file_read_text("/sys/devices/system/clocksource/clocksource0/available_clocksource", list + 1,
                   sizeof list - 1);
    return strstr(list, " " CYCLES_CLOCKSOURCE " ") != NULL;
}

void clock_choose(void)
{
    clock_uses_cycles = cycles_have_fixed_rate() && kernel_trusts_cycles();
}

const char *clock_name(void)
{
    return clock_uses_cycles ? "cycle counter" : "system clock";
}

uint64_t clock_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

struct clock_reading clock_read_both(void)
{
    // An interrupt between the reads would skew a pair, so keep the tightest of a few.
    struct clock_reading best = {0};
    uint64_t best_gap = UINT64_MAX;
    for (int attempt = 0; attempt < 4; attempt++) {
        uint64_t before = clock_ticks();
        uint64_t ns = clock_now_ns();
        uint64_t gap = clock_ticks() - before;
        if (gap <= best_gap) {
            best_gap = gap;
            best = (struct clock_reading){clock_uses_cycles ? before + gap / 2 : ns, ns};
        }
    }
    return best;
}

void clock_scale_start(struct clock_scale *scale, struct clock_reading now)
{
    *scale = (struct clock_scale){now, now, now, 1};
}

// The rate comes from the last one to two seconds: long enough to drown the error of a reading,
// and short enough to follow NTP's corrections.
void clock_scale_update(struct clock_scale *scale, struct clock_reading now)
{
    if (now.ticks > scale->older.ticks)
        scale->ns_per_tick =
            (double)(now.ns - scale->older.ns) / (double)(now.ticks - scale->older.ticks);
    if (now.ns - scale->old.ns >= NS_PER_SECOND) {
        scale->older = scale->old;
        scale->old = now;
    }
    scale->latest = now;
}
