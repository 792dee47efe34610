// A process's place in a job, from its launcher's variables. These read the environment, so call
// them on one of the program's own threads.
#pragma once

#include "base/common.h"

enum {
    NO_RANK = -1
};

// At start-up, with the process's arguments.
void ranks_notice_command(int count, char *const *words);
int rank_of_process(void);
// NULL if there is none.
const char *job_of_process(void);

// A list such as "0,8-15". Empty and "all" hold every rank.
bool rank_list_is_valid(const char *list);
bool rank_list_holds(const char *list, int rank);
