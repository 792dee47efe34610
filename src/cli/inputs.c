#include "cli/inputs.h"

#include "base/files.h"
#include "base/output_path.h"
#include "base/units.h"
#include "cli/cli.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct visit {
    trace_visitor *function;
    void *context;
    size_t traces;
    bool has_failed;
};

bool inputs_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void inputs_open(struct packet_reader *reader, const char *path)
{
    if (strcmp(path, "-") == 0)
        packet_reader_start(reader, dup(STDIN_FILENO));
    else
        packet_reader_open(reader, path);
}

bool inputs_check_ending(const struct packet_reader *reader, const char *path)
{
    if (reader->state == READ_FAILED)
        cli_error("%s %s", path, reader->problem);
    else if (reader->unstored_calls)
        cli_error("%s is cut short: it could not be written, and lacks the last %s calls", path,
                  format_count(reader->unstored_calls).text);
    else if (reader->state == READ_CUT)
        cli_error("%s is cut short (its process was killed or still runs, or the copy is "
                  "partial): read up to the cut",
                  path);
    return reader->state != READ_FAILED;
}

static void visit_file(struct visit *visit, const char *path)
{
    struct call_reader reader = {0};
    inputs_open(&reader.events.packets, path);
    if (reader.events.packets.state == READ_GOING)
        visit->function(&reader, path, visit->context);
    visit->has_failed |= !inputs_check_ending(&reader.events.packets, path);
    visit->traces++;
    call_reader_close(&reader);
}

// It follows no link to a folder, so the depth is that of the real tree.
static void visit_folder(struct visit *visit, const char *folder) // NOLINT(misc-no-recursion)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0) {
        cli_error("%s cannot be listed: %s", folder, strerror(errno));
        visit->has_failed = true;
        return;
    }
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = cli_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
        struct stat status;
        // Hidden files are left out: macOS puts a ._NAME beside each file that it copies.
        if (name[0] != '.' && lstat(path, &status) == 0) {
            if (S_ISDIR(status.st_mode))
                visit_folder(visit, path);
            else if (text_ends_with(name, TRACE_EXTENSION) ||
                     text_ends_with(name, TRACE_EXTENSION ".gz"))
                visit_file(visit, path);
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
}

int inputs_visit(char **paths, int count, trace_visitor *function, void *context)
{
    struct visit visit = {.function = function, .context = context};
    for (int i = 0; i < count; i++) {
        size_t traces_before = visit.traces;
        if (inputs_is_folder(paths[i]))
            visit_folder(&visit, paths[i]);
        else
            visit_file(&visit, paths[i]);
        if (visit.traces == traces_before) {
            cli_error("%s holds no " TRACE_EXTENSION " file", paths[i]);
            visit.has_failed = true;
        }
    }
    return visit.has_failed ? EXIT_FAILED : EXIT_OK;
}
