#include "scenario.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static struct {
    const char *name;
    scenario_function *function;
} scenarios[256];
static size_t scenario_count;

void scenario_add(const char *name, scenario_function *function)
{
    EXPECT(scenario_count < sizeof scenarios / sizeof *scenarios);
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].function = function;
}

void scenario_fail(const char *what, const char *file, int line)
{
    printf("%s:%d: expected %s\n", file, line, what);
    fflush(stdout);
    _exit(99);
}

long number_in(const char *text)
{
    EXPECT(text);
    return strtol(text, NULL, 10);
}

void sleep_ms(long milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
}

double own_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

void refuse_system_call(int number, int error)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

void scenario_run(char **words)
{
    for (size_t i = 0; words[0] && i < scenario_count; i++) {
        if (strcmp(scenarios[i].name, words[0]) == 0) {
            scenarios[i].function(words + 1);
            return;
        }
    }
    scenario_fail("the name of a scenario", __FILE__, __LINE__);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    scenario_run(argv + (argc > 0));
}
