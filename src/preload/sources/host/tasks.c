#include "preload/sources/host/tasks.h"

#include "base/os/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    TEXT_MAX = 96
};

static char *read_about(int tid, const char *what, char text[TEXT_MAX])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", tid, what);
    text[file_read_text(path, text, TEXT_MAX)] = '\0';
    return text;
}

struct task_times task_times(int tid)
{
    char text[TEXT_MAX], *rest = read_about(tid, "schedstat", text);
    struct task_times times;
    times.run_ns = strtoull(rest, &rest, 10);
    times.wait_ns = strtoull(rest, &rest, 10);
    times.turns = strtoull(rest, &rest, 10);
    return times;
}

// A select or a poll with no descriptors is a way to sleep.
static bool waits_for_input(long call, uint64_t first_argument)
{
    switch (call) {
#ifdef SYS_poll
    case SYS_poll:
    case SYS_select:
#endif
    case SYS_ppoll:
    case SYS_pselect6:
        return first_argument != 0;
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case SYS_accept:
    case SYS_accept4:
    case SYS_recvfrom:
    case SYS_recvmsg:
        return true;
    default:
        return false;
    }
}

struct task_state task_state(int tid)
{
    // The state follows the name, which may itself hold brackets.
    char text[TEXT_MAX];
    const char *name_end = strrchr(read_about(tid, "stat", text), ')');
    int letter = name_end && name_end[1] ? name_end[2] : '?';
    if (letter != 'S')
        return (struct task_state){
            .state =
                letter == 'R' ? THREAD_RUNNING : (letter == 'D' ? THREAD_ON_DISK : THREAD_UNKNOWN)};
    char *rest = read_about(tid, "syscall", text);
    long call = strtol(rest, &rest, 10);
    uint64_t argument = strtoull(rest, NULL, 16);
    if (waits_for_input(call, argument))
        return (struct task_state){.state = THREAD_WANTS_INPUT};
    return (struct task_state){THREAD_SLEEPING, call == SYS_futex ? argument : 0};
}

name_id task_name(int tid)
{
    char text[TEXT_MAX];
    read_about(tid, "comm", text);
    text[strcspn(text, "\n")] = '\0';
    return text[0] ? names_add(text) : 0;
}
