// Completes the trace before a call that ends or replaces the process without running its exit
// handlers. Signal handlers make these calls too.
#include "base/os/peek.h"
#include "preload/hook/abi.h"
#include "preload/process/start.h"
#include "preload/session/session.h"
#include "preload/unwind/modules.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// No code of ours runs after an exec that succeeds, so its outcome has to be predicted.
static bool path_can_run(const char *path)
{
    struct stat status;
    return peek_is_readable((uintptr_t)path, 1, false) && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

// The same, searching PATH as execvp() does.
static bool command_can_run(const char *command)
{
    if (!peek_is_readable((uintptr_t)command, 1, false) || strchr(command, '/'))
        return path_can_run(command);
    char path[PATH_MAX];
    for (const char *at = getenv("PATH") ?: "/bin:/usr/bin";; at++) {
        size_t length = strcspn(at, ":");
        if (length + 1 + strlen(command) < sizeof path) {
            memcpy(path, at, length);
            path[length] = '/';
            memcpy(path + length + (length > 0), command, strlen(command) + 1);
            if (path_can_run(path))
                return true;
        }
        at += length;
        if (!*at)
            return false;
    }
}

static void before_exit(const struct abi_frame *frame)
{
    (void)frame;
    session_before_exit();
}

static void before_exec_of_path(const struct abi_frame *frame)
{
    session_before_exec(path_can_run, as_pointer(frame->words[0]));
}

static void before_exec_of_command(const struct abi_frame *frame)
{
    session_before_exec(command_can_run, as_pointer(frame->words[0]));
}

static void before_certain_exec(const struct abi_frame *frame)
{
    (void)frame;
    session_before_exec(NULL, NULL);
}

// Each stub jumps to what its chooser returns.
#define X(name, before)                                                                            \
    static _Atomic(void *) next_##name;                                                            \
    void *choose_##name(const struct abi_frame *frame);                                            \
    void *choose_##name(const struct abi_frame *frame)                                             \
    {                                                                                              \
        before(frame);                                                                             \
        return module_next_definition(&next_##name, #name);                                        \
    }
#include "preload/process/exit_calls.def"

void exit_hooks_start(void)
{
#define X(name, before) module_next_definition(&next_##name, #name);
#include "preload/process/exit_calls.def"
}
