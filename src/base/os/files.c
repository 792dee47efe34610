#include "base/os/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t file_read_text(const char *path, char *text, size_t capacity)
{
    size_t length = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        for (ssize_t got; (got = read(fd, text + length, capacity - 1 - length)) > 0;)
            length += (size_t)got;
        close(fd);
    }
    text[length] = '\0';
    return length;
}

int file_make_parents(const char *path)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s", path) >= (int)sizeof folder)
        return ENAMETOOLONG;
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return errno;
        *slash = '/';
    }
    return 0;
}

bool folder_visit(const char *path, void (*visit)(int folder, const char *name, void *context),
                  void *context)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    _Alignas(struct dirent64) char entries[4096];
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen)
            visit(folder, at + offsetof(struct dirent64, d_name), context);
    close(folder);
    return true;
}

bool text_ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text);
    return length >= strlen(ending) && strcmp(text + length - strlen(ending), ending) == 0;
}

const char *errno_text(int error)
{
    // glibc answers this request with its built-in object, which is never freed.
    return strerror_l(error, newlocale(LC_ALL_MASK, "C", NULL));
}
