// The two forms of `cutrace hang`, and the parts that `cutrace top` shares.
#pragma once

#include "analysis/hang/hang.h"
#include "output/json.h"

#include <stdio.h>

struct hang_report {
    struct analysis analysis;
    struct hang hang;
    struct diagnosis diagnosis;
    bool shows_whole_stacks;
    bool shows_all;
};

void hang_print_text(FILE *out, const struct hang_report *report);
void hang_print_json(FILE *out, const struct hang_report *report);
void hang_print_calls_json(struct json *json, const struct process_state *process);

static inline const struct process_state *
process_in_group(const struct hang_report *report, const struct state_group *group, size_t position)
{
    return &BUFFER_ITEMS(&report->hang.processes,
                         struct process_state)[BUFFER_ITEMS(&group->members, size_t)[position]];
}
