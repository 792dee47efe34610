// A test program is a set of scenarios, and its first argument picks one. A scenario prints what
// it saw, so that a run with the preload can be compared with a run without.
#pragma once

#include "../sim/driver.h"

#include <stdio.h>
#include <stdlib.h>

typedef void scenario_function(char **arguments);
void scenario_add(const char *name, scenario_function *function);
// The first word is its name, and the rest are its arguments.
void scenario_run(char **words);

#define SCENARIO(name)                                                                             \
    static scenario_function scenario_##name;                                                      \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        scenario_add(#name, scenario_##name);                                                      \
    }                                                                                              \
    static void scenario_##name(__attribute__((unused)) char **arguments)

_Noreturn void scenario_fail(const char *what, const char *file, int line);
#define EXPECT(condition) ((condition) ? (void)0 : scenario_fail(#condition, __FILE__, __LINE__))
#define OK(call) EXPECT((call) == 0)
#define SHOW(value) printf("%s = %ld\n", #value, (long)(value))

long number_in(const char *text);
void sleep_ms(long milliseconds);
// The calling thread's processor time.
double own_time_ns(void);
// Makes one system call fail from now on in this process, as a sandbox or an old kernel would.
void refuse_system_call(int number, int error);

// The rest need the driver to be linked.
struct gpu {
    CUcontext context;
    CUmodule module;
    CUfunction empty, add_one, sleep, trap;
};

// Returns its handle, or NULL.
void *nvtx_attach_tool(void);
extern void *nvtx_domain_functions[];
void nvtx_push(const char *name);
void nvtx_pop(void);
// A range that starts and ends at once, which takes a lock of cutrace's.
void nvtx_blink(void);
struct gpu gpu_start(void);
int gpu_launch(CUfunction kernel, CUstream stream, uint64_t argument);
