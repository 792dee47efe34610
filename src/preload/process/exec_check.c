#include "preload/process/exec_check.h"

#include "base/os/peek.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_can_run(const char *path)
{
    struct stat status;
    return peek_is_readable((uintptr_t)path, 1, false) && stat(path, &status) == 0 &&
           S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool command_can_run(const char *command)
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
