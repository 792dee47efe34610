// Jobs whose device time by line is known.
#include "scenario.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAUNCH(blocks, ns)                                                                         \
    OK(cuLaunchKernel(gpu.sleep, blocks, 1, 1, 32, 1, 1, 0, NULL, (void *[]){&(uint64_t){ns}},     \
                      NULL))

// One kernel with one grid, from two lines. Arguments: the steps, and the second line's
// microseconds.
SCENARIO(two_lines)
{
    struct gpu gpu = gpu_start();
    for (long step = 0; step < number_in(arguments[0]); step++) {
        LAUNCH(64, 20000);                          // cheap
        LAUNCH(64, 1000 * number_in(arguments[1])); // costly
        OK(gpu_launch(gpu.empty, NULL, 0));
        if (step % 100 == 0)
            OK(cuCtxSynchronize());
    }
    LAUNCH(65, 20000); // once
    OK(cuCtxSynchronize());
}

// Start-up uses up the free operations, and the loop after it is too short to earn much.
SCENARIO(loop_after_tuning)
{
    struct gpu gpu = gpu_start();
    for (int i = 0; i < 30000; i++)
        OK(gpu_launch(gpu.empty, NULL, 0));
    OK(cuCtxSynchronize());
    for (int step = 0; step < 8; step++) {
        for (unsigned blocks = 1; blocks <= 50; blocks++)
            LAUNCH(blocks, 20000);
        OK(cuCtxSynchronize());
        sleep_ms(5);
    }
}

// Of each 20, one waits for a long kernel and one sleeps.
SCENARIO(requests)
{
    struct gpu gpu = gpu_start();
    for (long i = 0; i < number_in(arguments[0]); i++) {
        char name[32];
        snprintf(name, sizeof name, "request %ld", i);
        nvtx_push("request");
        nvtx_push(name);
        LAUNCH(64, i % 20 == 9 ? 300000000 : 1000000); // before
        OK(cuCtxSynchronize());                        // waited
        sleep_ms(i % 20 == 19 ? 200 : 0);
        LAUNCH(64, 0); // after
        nvtx_pop();
        nvtx_pop();
    }
}

enum {
    DELIVERIES = 20
};

static sem_t delivered;

static void *deliver(void *works)
{
    for (int i = 0; i < DELIVERIES; i++) {
        for (volatile long spins = works ? 30000000 : 0; spins > 0; spins--)
            continue;
        sleep_ms(works ? 0 : 40);
        sem_post(&delivered);
    }
    return NULL;
}

// It uploads what another thread delivers, which is a "loader" or else waits for the world.
SCENARIO(consumer)
{
    static char data[1024];
    struct gpu gpu = gpu_start();
    CUdeviceptr memory;
    pthread_t other;
    OK(cuMemAlloc_v2(&memory, sizeof data) || sem_init(&delivered, 0, 0));
    OK(pthread_create(&other, NULL, deliver, strcmp(arguments[0], "loader") == 0 ? data : NULL));
    for (int i = 0; i < DELIVERIES; i++) {
        OK(sem_wait(&delivered) || cuMemcpyHtoDAsync_v2(memory, data, sizeof data, NULL));
        LAUNCH(64, 100000);
    }
    OK(cuCtxSynchronize() || pthread_join(other, NULL));
}

// Runs a command in a sandbox that kills it for the calls that debuggers read memory with.
SCENARIO(without_debugging)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
             &(struct sock_fprog){sizeof steps / sizeof *steps, steps}));
    OK(execv(arguments[0], arguments));
}
