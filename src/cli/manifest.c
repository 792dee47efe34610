#include "cli/manifest.h"

#include "base/settings/output_path.h"
#include "cli/child.h"
#include "cli/cli.h"
#include "support/set.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void manifest_open(struct manifest *manifest, const char *given)
{
    *manifest = (struct manifest){.scratch = given[0] ? NULL : child_make_scratch_folder()};
    if (!given[0] && !manifest->scratch)
        return;
    char *folder = getcwd(NULL, 0);
    snprintf(manifest->path, PATH_MAX, "%s", given[0] ? given : "traces");
    path_anchor(manifest->path, manifest->scratch ?: (folder ?: "."));
    free(folder);
    struct stat status;
    manifest->earlier_size = stat(manifest->path, &status) == 0 ? status.st_size : 0;
}

// Why no process could have added a line, or NULL.
static const char *obstacle(const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && access(path, W_OK) != 0)
        return strerror(errno);
    char *folder = must_format("%.*s", (int)(basename(path) - path), path);
    int error = folder_try_writing(folder);
    free(folder);
    return error && (!exists || error == ENOSPC || error == EDQUOT || error == EFBIG)
               ? strerror(error)
               : NULL;
}

bool manifest_read(const struct manifest *manifest, struct buffer *paths)
{
    struct stat status;
    bool is_plain = stat(manifest->path, &status) != 0 || S_ISREG(status.st_mode);
    FILE *file = is_plain ? fopen(manifest->path, "re") : NULL;
    if (file) {
        fseek(file, manifest->earlier_size, SEEK_SET);
        // A segment may have made way for newer ones, and a lost file's successor has its name.
        for (char line[PATH_MAX + 2]; fgets(line, sizeof line, file);) {
            line[strcspn(line, "\n")] = '\0';
            bool is_new = true;
            BUFFER_FOR_EACH(char *, known, paths)
                is_new &= strcmp(*known, line) != 0;
            if (is_new && access(line, F_OK) == 0)
                *(char **)must_push(paths, sizeof(char *)) = must_format("%s", line);
        }
        fclose(file);
    }
    const char *cause = is_plain ? (paths->size ? NULL : obstacle(manifest->path))
                                 : "it is not a plain file, so it cannot be read back";
    if (cause)
        diagnostic("no report, for lack of the list of traces, %s: %s: change %s, and use `cutrace "
                   "report` for this run",
                   manifest->path, cause, manifest->scratch ? "TMPDIR" : "CUTRACE_MANIFEST");
    return !cause;
}

void manifest_close(struct manifest *manifest)
{
    if (manifest->scratch) {
        unlink(manifest->path);
        rmdir(manifest->scratch);
    }
    free(manifest->scratch);
}
