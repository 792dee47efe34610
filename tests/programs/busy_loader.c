// Makes a child while a thread of cutrace's holds the lock on the loader's list of modules.
#include "preload/hook/abi.h"
#include "scenario.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int step_function(struct dl_phdr_info *, size_t, void *);

static int (*real_walk)(step_function *, void *);
static _Atomic bool is_ready, is_held;

static int hold(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    is_held = true;
    sleep_ms(300);
    return true;
}

// Not dlsym(), whose hook would come back here.
int dl_iterate_phdr(step_function *step, void *context)
{
    if (!real_walk)
        real_walk = dlvsym(RTLD_NEXT, "dl_iterate_phdr", OLDEST_DLSYM_VERSION);
    if (syscall(SYS_gettid) != getpid() && !is_held) {
        while (!is_ready)
            sleep_ms(1);
        real_walk(hold, NULL);
    }
    return real_walk(step, context);
}

// Takes "fork", or "raw" for one that runs no atfork handler.
SCENARIO(makes_child)
{
    bool is_raw = strcmp(arguments[0], "raw") == 0;
    struct gpu gpu = gpu_start();
    OK(gpu_launch(gpu.empty, NULL, 0));
    for (is_ready = true; !is_held;)
        sleep_ms(1);
    pid_t child = is_raw ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
    if (child == 0)
        _exit(cuDriverGetVersion(&(int){0}) || (!is_raw && !dlopen("libresolv.so.2", RTLD_NOW)));
    int status;
    // A stuck child may have its signals blocked.
    for (int naps = 0; !waitpid(child, &status, WNOHANG); naps++) {
        sleep_ms(1);
        if (naps == 20000)
            kill(child, SIGKILL);
    }
    SHOW(status);
}
