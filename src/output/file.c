#include "output/file.h"

#include "base/os/files.h"
#include "base/settings/output_path.h"
#include "base/units.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <errno.h>
#include <unistd.h>

FILE *output_create(const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "wbxe");
    if (!file)
        diagnostic("cannot create %s: %s", path,
                   errno == EEXIST ? "it exists; remove it, or choose another name"
                                   : strerror(errno));
    return file;
}

bool output_finish(FILE *file, const char *path, bool is_wanted)
{
    if (file == stdout)
        return is_wanted;
    int error = fflush(file) != 0 || ferror(file) ? errno ?: EIO : 0;
    if (fclose(file) != 0 && !error)
        error = errno;
    struct stat status = {0};
    stat(path, &status);
    if (error)
        diagnostic("cannot write %s: %s", path, strerror(error));
    else if (is_wanted)
        diagnostic("wrote %s (%s)", path, format_bytes((uint64_t)status.st_size).text);
    if (error || !is_wanted)
        unlink(path);
    return is_wanted && !error;
}

char *output_name_beside(const char *input, const char *ending)
{
    size_t stem = strlen(input) - (text_ends_with(input, ".gz") ? strlen(".gz") : 0);
    size_t extension = strlen(TRACE_EXTENSION);
    if (stem > extension && strncmp(input + stem - extension, TRACE_EXTENSION, extension) == 0)
        stem -= extension;
    while (stem > 1 && input[stem - 1] == '/')
        stem--;
    return must_format("%.*s%s", (int)stem, input, ending);
}
