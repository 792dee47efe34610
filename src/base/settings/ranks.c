#include "base/settings/ranks.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define SPACES " \t\r\n"

// An inner launcher's variable takes precedence: under `srun torchrun`, a node's ranks share their
// SLURM_PROCID.
static const char *const rank_variables[] = {"RANK",     "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                             "PMI_RANK", "MV2_COMM_WORLD_RANK",  "SLURM_PROCID"};
static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                            "TORCHELASTIC_RUN_ID", "JOB_ID"};

// A launcher may call CUDA too. It runs with its node's number in one of those variables, under
// Slurm and Kubeflow alike, and must not take that rank's place.
static const char *const launchers[] = {"torchrun",
                                        "torch.distributed.run",
                                        "torch.distributed.launch",
                                        "accelerate",
                                        "accelerate-launch",
                                        "accelerate.commands.launch",
                                        "deepspeed",
                                        "deepspeed.launcher.launch",
                                        "horovodrun",
                                        "mpirun",
                                        "mpiexec"};
static pid_t launcher_pid; // Its forked children are not launchers.

// What is run is the first word, or for Python the first after it that is not an option.
void ranks_notice_command(int count, char *const *words)
{
    int at = 0;
    if (count > 0 && after_prefix(basename(words[0]), "python"))
        for (at = 1; at < count && words[at][0] == '-';)
            at += is_same_text(words[at], "-W") || is_same_text(words[at], "-X") ? 2 : 1;
    for (size_t i = 0; at < count && i < COUNT_OF(launchers); i++)
        if (is_same_text(basename(words[at]), launchers[i]))
            launcher_pid = getpid();
}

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
    if (launcher_pid && launcher_pid == getpid())
        return NO_RANK;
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
