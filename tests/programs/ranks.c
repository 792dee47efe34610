// One rank of a job with NCCL. The comments at the ends of lines are for the tests.
#include "nccl.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))
enum {
    MOST_WORDS = 6,
    US = 1000
};

static struct gpu gpu;
static CUstream stream, side;
static CUgraph executable;

static OWN_FRAME void communicate(const char *name, const long *numbers)
{
    struct nccl_operation operation = {name, (uint64_t)numbers[0], (uint64_t)numbers[1],
                                       (uint64_t)numbers[2] * US, (int)numbers[3]};
    if (strcmp(name, "Broadcast") == 0)
        nccl_run(operation); // broadcast
    for (long i = 0; strcmp(name, "Broadcast") != 0 && i < (numbers[4] ?: 1); i++)
        nccl_run(operation); // collective
}

static OWN_FRAME bool obey_about_work(const char *order, long number)
{
    CUgraph graph;
    void *arguments[] = {&(uint64_t){(uint64_t)number * US}};
    if (strcmp(order, "compute") == 0)
        OK(cuLaunchKernel(gpu.sleep, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL)); // compute
    else if (strcmp(order, "beside") == 0)
        OK(gpu_launch(gpu.sleep, side, (uint64_t)number * US));
    else if (strcmp(order, "sync") == 0)
        OK(cuCtxSynchronize()); // wait
    else if (strcmp(order, "capture") == 0)
        OK(cuStreamBeginCapture_v2(stream, 0));
    else if (strcmp(order, "instantiate") == 0)
        OK(cuStreamEndCapture(stream, &graph) || // capture
           cuGraphInstantiateWithFlags(&executable, graph, 0));
    else if (strcmp(order, "replay") == 0)
        for (long i = 0; i < number; i++)
            OK(cuGraphLaunch(executable, stream));
    else
        return false;
    return true;
}

static void obey(const char *order, const long *numbers)
{
    if (strcmp(order, "init") == 0)
        nccl_init((uint64_t)numbers[0], (int)numbers[1], (int)numbers[2]);
    else if (strcmp(order, "split") == 0)
        nccl_split((uint64_t)numbers[0], (uint64_t)numbers[1], (int)numbers[2], (int)numbers[3],
                   (int)numbers[4]);
    else if (strcmp(order, "group") == 0)
        nccl_group_start();
    else if (strcmp(order, "end") == 0)
        nccl_group_end();
    else if (strncmp(order, "nccl", strlen("nccl")) == 0)
        nccl_linger(order, numbers[0]);
    else if (strcmp(order, "pause") == 0)
        sleep_ms(numbers[0]);
    else if (strcmp(order, "watchdog") == 0)
        alarm((unsigned)numbers[0]);
    else if (!obey_about_work(order, numbers[0]))
        communicate(order, numbers);
}

// Takes an order from each line: a word and numbers. Those of an operation are its communicator,
// bytes, microseconds, peer, and how often.
SCENARIO(is_a_rank)
{
    gpu = gpu_start();
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING) || cuStreamCreate(&side, STREAM_NON_BLOCKING));
    nccl_start(stream, "ncclDevKernel_Generic");
    for (char line[256]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) {
        char *rest = NULL;
        const char *order = strtok_r(line, " \n", &rest);
        long numbers[MOST_WORDS];
        for (size_t i = 0; i < MOST_WORDS; i++)
            numbers[i] = number_in(strtok_r(NULL, " \n", &rest) ?: "0");
        obey(order, numbers);
    }
}
