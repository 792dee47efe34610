#include "server/sources.h"

#include "base/units.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_BYTES MIB

void sources_add(struct sources *sources, const char *path)
{
    path = set_add_text(&sources->texts, path, strlen(path));
    if (!*path || map_get(&sources->known, (uintptr_t)path))
        return;
    must_put(&sources->known, (uintptr_t)path, true);
    *MUST_PUSH(&sources->paths, const char *) = path;
}

// A trace may name anything, such as a pipe or a device, which must not even be opened.
static bool print_file(struct json *json, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > MOST_BYTES)
        return false;
    char *text = must_have(malloc((size_t)status.st_size + 1));
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = fd >= 0 ? read(fd, text, (size_t)status.st_size) : -1;
    bool is_text = size > 0 && !memchr(text, '\0', (size_t)size);
    if (is_text)
        json_sized_text(json, NULL, text, (size_t)size);
    if (fd >= 0)
        close(fd);
    free(text);
    return is_text;
}

// The trace may come from another machine, so a folder is tried with ever less of the path.
char *sources_print(struct json *json, const struct sources *sources, size_t position)
{
    const char *named = BUFFER_ITEMS(&sources->paths, const char *)[position];
    BUFFER_FOR_EACH(const char *const, folder, &sources->folders) {
        for (const char *rest = named; rest; rest = strchr(rest + 1, '/')) {
            char *path = must_format("%s/%s", *folder, rest + (*rest == '/'));
            if (print_file(json, path))
                return path;
            free(path);
        }
    }
    if (print_file(json, named))
        return must_format("%s", named);
    json_null(json, NULL);
    return NULL;
}

void sources_free(struct sources *sources)
{
    buffer_free(&sources->folders);
    buffer_free(&sources->paths);
    set_free(&sources->texts);
    map_free(&sources->known);
}
