#include "analyze/busy.h"

#include <stdlib.h>

// Half of these are folded at a time, so an interval may come that many places late.
enum {
    MOST_INTERVALS = 1 << 18
};

struct interval {
    uint64_t start_ns;
    uint64_t end_ns;
};

static int compare_starts(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static void fold(struct busy *busy, size_t count)
{
    struct interval *intervals = BUFFER_ITEMS(&busy->intervals, struct interval);
    if (count == 0)
        return;
    qsort(intervals, BUFFER_COUNT(&busy->intervals, struct interval), sizeof *intervals,
          compare_starts);
    for (size_t i = 0; i < count; i++) {
        uint64_t start_ns = max_u64(intervals[i].start_ns, busy->folded_until_ns);
        busy->folded_until_ns = max_u64(intervals[i].end_ns, start_ns);
        busy->busy_ns += busy->folded_until_ns - start_ns;
    }
    buffer_consume(&busy->intervals, count * sizeof *intervals);
}

static void widen(struct busy *busy, uint64_t start_ns, uint64_t end_ns)
{
    busy->first_ns = busy->last_ns ? min_u64(busy->first_ns, start_ns) : start_ns;
    busy->last_ns = max_u64(busy->last_ns, end_ns);
}

void busy_add_work(struct busy *busy, uint64_t start_ns, uint64_t end_ns)
{
    widen(busy, start_ns, end_ns);
    buffer_append(&busy->intervals, &(struct interval){start_ns, end_ns}, sizeof(struct interval));
    if (BUFFER_COUNT(&busy->intervals, struct interval) == MOST_INTERVALS)
        fold(busy, MOST_INTERVALS / 2);
}

void busy_add_gap(struct busy *busy, uint64_t start_ns, uint64_t end_ns)
{
    widen(busy, start_ns, end_ns);
    busy->unmeasured_ns += end_ns - start_ns;
}

void busy_finish(struct busy *busy)
{
    fold(busy, BUFFER_COUNT(&busy->intervals, struct interval));
    buffer_free(&busy->intervals);
}
