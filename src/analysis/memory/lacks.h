// Says why memory ran out.
#pragma once

#include "analysis/memory/leaks.h"

// For JSON.
extern const char *const lack_case_names[LACK_CASES];

// For one process's incidents and risings, from these positions on.
void lacks_judge(struct leaks *leaks, size_t first_incident, size_t first_rising);
// A few sentences. The incident's holders must be sorted.
void lack_explain(const struct incident *incident, struct buffer *text);
// Such as "by about 16.0 KiB a step (2.00 MiB a second)".
void rising_append_rate(const struct rising *rising, struct buffer *text);

static inline bool lack_is_of_pool(const struct incident *incident)
{
    return !incident->leak.call[0];
}

static inline uint64_t lack_free_in_pool(const struct occurrence *occurrence)
{
    return occurrence->pool_bytes - min_u64(occurrence->pool_bytes, occurrence->tensor_bytes);
}

// One more than that, or zero if it is unknown. It is a bound if some blocks were not sampled.
static inline uint64_t lack_largest_free(const struct incident *incident)
{
    return lack_is_of_pool(incident)
               ? min_u64(incident->latest.address, lack_free_in_pool(&incident->latest) + 1)
               : 0;
}
