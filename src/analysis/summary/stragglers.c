#include "analysis/summary/stragglers.h"

#include "base/settings/ranks.h"

#include <stdlib.h>

#define LEAST_EXCESS 1.1

static bool is_working_rank(const struct process_summary *process)
{
    return process->facts.rank != NO_RANK && process->figures.working_ns;
}

uint64_t process_own_ns(const struct process_summary *process, bool is_per_step)
{
    const struct process_figures *figures = &process->figures;
    uint64_t whole_ns = is_per_step ? figures->steps.median_ns : figures->working_ns;
    uint64_t waiting_ns =
        figures->collective_ns / (is_per_step ? max_u64(figures->steps.count, 1) : 1);
    return whole_ns - min_u64(whole_ns, waiting_ns);
}

static int compare_times(const void *a, const void *b)
{
    const struct straggler *first = a, *second = b;
    return (first->own_ns < second->own_ns) - (first->own_ns > second->own_ns)
               ?: (first->process > second->process) - (first->process < second->process);
}

size_t stragglers_find(const struct summary *summary, struct buffer *stragglers)
{
    bool is_per_step = true;
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes)
        is_per_step &= !is_working_rank(process) || process->figures.steps.count;
    BUFFER_FOR_EACH(const struct process_summary, process, &summary->processes)
        if (is_working_rank(process))
            *(struct straggler *)must_push(stragglers, sizeof(struct straggler)) =
                (struct straggler){process, process_own_ns(process, is_per_step),
                                   .is_per_step = is_per_step};
    struct straggler *ranks = BUFFER_ITEMS(stragglers, struct straggler);
    size_t count = BUFFER_COUNT(stragglers, struct straggler), slow = 0;
    if (count)
        qsort(ranks, count, sizeof *ranks, compare_times);
    for (; slow < count / 2; slow++) {
        const struct straggler *usual = &ranks[count / 2];
        const struct step_summary *steps = &usual->process->figures.steps;
        // Steps that vary widely say less.
        uint64_t noise_ns = is_per_step ? steps_median_error_ns(steps) : 0;
        if ((double)ranks[slow].own_ns <= LEAST_EXCESS * (double)usual->own_ns + (double)noise_ns)
            break;
        ranks[slow].usual_ns = usual->own_ns;
    }
    stragglers->size = slow * sizeof *ranks;
    return count;
}
