#include "server/browser.h"

#include "support/heap.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

char *browser_open(const char *url)
{
    if (!getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY"))
        return NULL;
    char *path = must_format("%s/cutrace-view-XXXXXX.html", getenv("TMPDIR") ?: "/tmp");
    int fd = mkostemps(path, strlen(".html"), O_CLOEXEC);
    if (fd < 0) {
        free(path);
        return NULL;
    }
    dprintf(fd, "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url=%s\">\n", url);
    close(fd);
    // The browser must outlive a Ctrl-C, and get the signals that this process blocks.
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawnp(&(pid_t){0}, "xdg-open", NULL, &attributes, (char *[]){"xdg-open", path, NULL},
                 environ);
    posix_spawnattr_destroy(&attributes);
    return path;
}

void browser_forget(char *path)
{
    if (path)
        unlink(path);
    free(path);
}
