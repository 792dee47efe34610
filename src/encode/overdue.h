// Operations that the device has taken long over and has not finished: the oldest of each stream.
// They are kept so that each new segment, and `cutrace top`, knows of them.
#pragma once

#include "pool/timeline_record.h"

struct overdue_work {
    struct work_record work;
    uint64_t launch_ns;
};

struct overdue_list {
    uint32_t count;
    struct overdue_work each[16];
};

// Removes what this work, having finished, shows to be done.
static inline void overdue_settle(struct overdue_list *list, const struct work_record *work)
{
    for (size_t i = min_u64(list->count, COUNT_OF(list->each)); i-- > 0;) {
        const struct work_record *held = &list->each[i].work;
        if (held->stream.id == work->stream.id && held->stream.device == work->stream.device &&
            held->launch.ticks <= work->launch.ticks)
            list->each[i] = list->each[--list->count % COUNT_OF(list->each)];
    }
}

static inline void overdue_add(struct overdue_list *list, const struct overdue_work *overdue)
{
    overdue_settle(list, &overdue->work);
    if (list->count < COUNT_OF(list->each))
        list->each[list->count++] = *overdue;
}
