#include "base/os/clock.h"

#include "base/os/files.h"

#include <string.h>
#include <time.h>

HOT_DATA _Alignas(64) bool clock_uses_cycles;
HOT_DATA _Atomic uint64_t clock_ticks_per_ms = NS_PER_MS;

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
    clock_ticks_per_ms = clock_uses_cycles ? cycles_guess_per_ms() : NS_PER_MS;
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

void clock_scale_update(struct clock_scale *scale, struct clock_reading now)
{
    if (now.ticks > scale->latest.ticks && now.ns > scale->latest.ns)
        scale->latest = scale->history[scale->count++ % CLOCK_HISTORY] = now;
}

void clock_publish_rate(const struct clock_scale *scale)
{
    uint64_t ms = (scale->latest.ns - scale->history[0].ns) / NS_PER_MS;
    if (scale->count < CLOCK_HISTORY && ms >= 10 && ms < 2000)
        clock_ticks_per_ms = (scale->latest.ticks - scale->history[0].ticks) / ms;
}

static uint64_t oldest(const struct clock_scale *scale)
{
    return scale->count - min_u64(scale->count, CLOCK_HISTORY);
}

static struct clock_reading reading_at(const struct clock_scale *scale, uint64_t position)
{
    return scale->history[position % CLOCK_HISTORY];
}

bool clock_scale_remembers(const struct clock_scale *scale, uint64_t ticks)
{
    return ticks >= reading_at(scale, oldest(scale)).ticks;
}

uint64_t clock_scale_ns(const struct clock_scale *scale, uint64_t ticks)
{
    if (scale->count < 2)
        return scale->latest.ns;
    uint64_t low = oldest(scale), high = scale->count - 1;
    // Nearly every tick is from the last stretch. One outside the history uses all of it.
    if (reading_at(scale, high - 1).ticks <= ticks && ticks <= scale->latest.ticks)
        low = high - 1;
    while (high - low > 1 && clock_scale_remembers(scale, ticks) && ticks <= scale->latest.ticks) {
        uint64_t middle = low + (high - low) / 2;
        *(reading_at(scale, middle).ticks <= ticks ? &low : &high) = middle;
    }
    struct clock_reading from = reading_at(scale, low), to = reading_at(scale, high);
    double share = (double)(int64_t)(ticks - from.ticks) / (double)(to.ticks - from.ticks);
    return from.ns + (uint64_t)(int64_t)(share * (double)(to.ns - from.ns));
}

struct clock_reading clock_scale_oldest(const struct clock_scale *scale)
{
    return reading_at(scale, oldest(scale));
}

uint64_t clock_scale_ticks(const struct clock_scale *scale, uint64_t ns)
{
    struct clock_reading from = clock_scale_oldest(scale), to = scale->latest;
    if (to.ns == from.ns || ns >= to.ns)
        return to.ticks;
    double back =
        (double)(to.ns - ns) * (double)(to.ticks - from.ticks) / (double)(to.ns - from.ns);
    return back < (double)to.ticks ? to.ticks - (uint64_t)back : 0;
}
