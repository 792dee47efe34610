#include "base/floors.h"

static void widen(struct trend *trend)
{
    for (size_t i = 0; i <= trend->last / 2; i++)
        trend->floors[i] = min_u64(trend_floor_at(trend, 2 * i), trend_floor_at(trend, 2 * i + 1));
    trend->last /= 2;
    trend->width_ns *= 2;
}

static void drop_oldest(struct trend *trend, size_t count)
{
    size_t last = trend->last - min_u64(trend->last, count);
    for (size_t i = 0; i <= last; i++)
        trend->floors[i] = trend_floor_at(trend, i + count);
    trend->last = last;
    trend->origin_ns += count * trend->width_ns;
}

void trend_set(struct trend *trend, uint64_t time_ns, uint64_t value, uint64_t widest_ns)
{
    if (!trend->width_ns)
        *trend = (struct trend){time_ns, NS_PER_US, .value = value, .floors = {UINT64_MAX},
                                .set_ns = time_ns};
    if (time_ns != trend->set_ns)
        trend->floors[trend->last] = trend_floor_at(trend, trend->last);
    for (size_t bucket; (bucket = trend_bucket_at(trend, time_ns)) >= TREND_BUCKETS;) {
        if (trend->width_ns < widest_ns)
            widen(trend);
        else
            drop_oldest(trend, bucket + 1 - TREND_BUCKETS);
    }
    while (trend->last < trend_bucket_at(trend, time_ns))
        trend->floors[++trend->last] = trend->value;
    trend->value = value;
    trend->set_ns = time_ns;
}
