// Core dumps. Each is a copy of the file that SIM_CORE names.
#include "sim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ON_EXCEPTION = 1,
    ON_REQUEST = 4,
    FILE_NAME,
    PIPE_NAME
};

static char *file_name, *pipe_name;
static bool dumps_on_exception;

static void dump(void)
{
    int from = open(getenv("SIM_CORE") ?: "", O_RDONLY),
        to = from < 0 ? -1 : open(file_name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (to < 0)
        return;
    sendfile(to, from, NULL, INT32_MAX);
    close(from);
    close(to);
}

void sim_dump_core_of_fault(void)
{
    if (dumps_on_exception)
        dump();
}

static void *serve(void *unused)
{
    static char request[1 << 16];
    for (int fd = open(pipe_name, O_RDWR); read(fd, request, sizeof request) > 0;)
        dump();
    return unused;
}

int cuCoredumpSetAttributeGlobal(int attribute, void *value, size_t *size)
{
    ENTER(cuCoredumpSetAttributeGlobal, NEEDS_INIT);
    if (attribute == FILE_NAME || attribute == PIPE_NAME)
        *(attribute == FILE_NAME ? &file_name : &pipe_name) = strndup(value, *size);
    if (attribute == ON_EXCEPTION)
        dumps_on_exception = *(bool *)value;
    if (attribute == ON_REQUEST)
        REQUIRE(!mkfifo(pipe_name, 0600) && !pthread_create(&(pthread_t){0}, NULL, serve, NULL),
                INVALID_VALUE);
    return SUCCESS;
}
