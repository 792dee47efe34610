#include "preload/process/start.h"

#include "base/os/shield.h"
#include "base/settings/ranks.h"
#include "preload/hook/lookup.h"
#include "preload/hook/slots.h"
#include "preload/session/session.h"
#include "preload/sources/sources.h"
#include "preload/unwind/loader_locks.h"

#include <errno.h>

static void after_fork(void)
{
    loader_after_fork_in_child();
    shield_after_fork();
    slots_after_fork();
    sources_after_fork();
}

__attribute__((constructor)) static void start_library(int count, char **words)
{
    int saved_errno = errno;
    sanitizers_keep_out();
    ranks_notice_command(count, words);
    session_prepare();
    pthread_atfork(loader_before_fork, loader_after_fork_in_parent, after_fork);
    signal_hooks_start();
    exit_hooks_start();
    sources_start();
    lookup_bind_at_startup();
    errno = saved_errno;
}
