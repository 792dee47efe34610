#include "base/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

// An inner launcher comes before an outer one: under `srun torchrun`, a node's ranks share their
// SLURM_PROCID.
static const char *const rank_variables[] = {"RANK",     "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                             "PMI_RANK", "MV2_COMM_WORLD_RANK",  "SLURM_PROCID"};
static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                            "TORCHELASTIC_RUN_ID", "JOB_ID"};

// Moves past a number and the spaces around it. NO_RANK if there is none.
static int take_number(const char **text)
{
    *text += strspn(*text, SPACES);
    size_t digits = strspn(*text, "0123456789");
    int number = digits && digits < 10 ? (int)strtol(*text, NULL, 10) : NO_RANK;
    *text += digits + strspn(*text + digits, SPACES);
    return number;
}

int rank_of_process(void)
{
    for (size_t i = 0; i < COUNT_OF(rank_variables); i++) {
        const char *value = getenv(rank_variables[i]) ?: "";
        int rank = take_number(&value);
        if (rank != NO_RANK && !*value)
            return rank;
    }
    return NO_RANK;
}

const char *job_of_process(void)
{
    for (size_t i = 0; i < COUNT_OF(job_variables); i++) {
        const char *value = getenv(job_variables[i]);
        if (value && *value)
            return value;
    }
    return NULL;
}

// False if the list is not valid.
static bool search(const char *list, int rank, bool *holds)
{
    list += strspn(list, SPACES);
    size_t word = strncasecmp(list, "all", strlen("all")) == 0 ? strlen("all") : 0;
    *holds = !list[word + strspn(list + word, SPACES)];
    for (bool has_more = !*holds; has_more; list += has_more) {
        int first = take_number(&list), last = first;
        if (*list == '-') {
            list++;
            last = take_number(&list);
        }
        has_more = *list == ',';
        if (first == NO_RANK || last < first || (*list && !has_more))
            return false;
        *holds |= first <= rank && rank <= last;
    }
    return true;
}

bool rank_list_is_valid(const char *list)
{
    bool holds;
    return search(list, 0, &holds);
}

bool rank_list_holds(const char *list, int rank)
{
    bool holds;
    return search(list, rank == NO_RANK ? 0 : rank, &holds) && holds;
}
