#include "base/message.h"

#include "base/os/shield.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FULL_PIPE_WAIT_MS = 200
};

static struct stat original;
static bool has_original;

void message_remember_stderr(void)
{
    has_original = fstat(STDERR_FILENO, &original) == 0;
}

static bool stderr_is_ready(void)
{
    struct stat now;
    struct pollfd writable = {STDERR_FILENO, POLLOUT, 0};
    return has_original && fstat(STDERR_FILENO, &now) == 0 && now.st_dev == original.st_dev &&
           now.st_ino == original.st_ino && poll(&writable, 1, FULL_PIPE_WAIT_MS) == 1;
}

// A closed pipe or a file size limit answers a write with a signal that would end the program.
static void write_without_signals(const char *line, size_t length)
{
    sigset_t pending;
    shield_raise();
    sigpending(&pending);
    if (stderr_is_ready() && write(STDERR_FILENO, line, length) < 0) {
        int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;
        sigset_t ours;
        sigemptyset(&ours);
        sigaddset(&ours, raised);
        if (!sigismember(&pending, raised))
            sigtimedwait(&ours, NULL, &(struct timespec){0});
    }
    shield_lower();
}

void message_print(const char *format, ...)
{
    int saved_errno = errno;
    char line[MESSAGE_MAX] = "cutrace: ";
    size_t length = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - length - 1, format, arguments);
    va_end(arguments);
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ')
            line[length] = '?';
    line[length++] = '\n';
    write_without_signals(line, length);
    errno = saved_errno;
}
