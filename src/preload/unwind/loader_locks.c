#include "preload/unwind/loader_locks.h"

#include "preload/session/own_thread.h"

#include <dlfcn.h>
#include <errno.h>

// About a second. The other thread may be waiting for a lock that this one holds.
enum {
    MOST_NAPS = 4000
};

static _Atomic unsigned walks, forks, pins;
static THREAD_LOCAL bool is_forking; // Other libraries' fork handlers may come here.

static void nap(void)
{
    int saved_errno = errno;
    nap_briefly();
    errno = saved_errno;
}

void loader_begin_walk(void)
{
    walks++;
    for (int naps = 0; forks && !is_forking && naps < MOST_NAPS; naps++) {
        walks--;
        nap();
        walks++;
    }
}

void loader_end_walk(void)
{
    walks--;
}

void loader_before_fork(void)
{
    is_forking = true;
    forks++;
    for (int naps = 0; walks && naps < MOST_NAPS; naps++)
        nap();
}

void loader_after_fork_in_parent(void)
{
    forks--;
    is_forking = false;
}

void loader_after_fork_in_child(void)
{
    walks = forks = pins = 0;
    is_forking = false;
}

bool loader_pin(const char *path)
{
    int saved_errno = errno;
    pins++;
    bool is_pinned = dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    pins--;
    errno = saved_errno;
    return is_pinned;
}

bool loader_may_be_locked(void)
{
    return walks || pins;
}
