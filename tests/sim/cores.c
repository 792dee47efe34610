// Core dumps. Each is a copy of the file that SIM_CORE names.
#include "sim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    ON_EXCEPTION = 1,
    FILE_NAME = 5
};

static char *file_name;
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

static void *dump_late(void *unused)
{
    usleep(300000);
    dump();
    return unused;
}

// With SIM_HIDES_FAULTS it dumps a while later, and no call fails, as with the real one at first.
void sim_dump_core_of_fault(void)
{
    if (dumps_on_exception && getenv("SIM_HIDES_FAULTS"))
        pthread_create(&(pthread_t){0}, NULL, dump_late, NULL);
    else if (dumps_on_exception)
        dump();
}

int cuCoredumpSetAttributeGlobal(int attribute, void *value, size_t *size)
{
    ENTER(cuCoredumpSetAttributeGlobal, NEEDS_INIT);
    if (attribute == FILE_NAME)
        file_name = strndup(value, *size);
    if (attribute == ON_EXCEPTION)
        dumps_on_exception = *(bool *)value;
    return SUCCESS;
}
