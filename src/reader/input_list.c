// Turns the files and folders that a verb was given into a list of files.
#include "base/os/files.h"
#include "base/settings/output_path.h"
#include "reader/inputs.h"
#include "support/diagnostic.h"
#include "support/heap.h"
#include "support/set.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

bool inputs_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void add_file(struct buffer *inputs, const char *path)
{
    size_t position = BUFFER_COUNT(inputs, struct input);
    *(struct input *)must_push(inputs, sizeof(struct input)) =
        (struct input){must_format("%s", path), trace_identify(path), position, position};
}

// It follows no link to a folder, so the depth is that of the real tree.
static bool add_folder(struct buffer *inputs, const char *folder) // NOLINT(misc-no-recursion)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0) {
        diagnostic("%s cannot be listed: %s", folder, strerror(errno));
        return false;
    }
    bool is_listed = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = must_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
        struct stat status;
        // Hidden files are left out: macOS puts a ._NAME beside each file that it copies.
        if (name[0] != '.' && lstat(path, &status) == 0) {
            if (S_ISDIR(status.st_mode))
                is_listed &= add_folder(inputs, path);
            else if (text_ends_with(name, TRACE_EXTENSION) ||
                     text_ends_with(name, TRACE_EXTENSION ".gz"))
                add_file(inputs, path);
        }
        free(path);
        free(entries[i]);
    }
    free(entries);
    return is_listed;
}

static int compare_inputs(const void *a, const void *b)
{
    const struct input *first = a, *second = b;
    const uint64_t keys[][2] = {{first->group, second->group},
                                {first->identity.segment, second->identity.segment},
                                {first->position, second->position}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

// Segments that were gzipped or converted have only their names to show that they belong together.
static bool are_named_as_one_run(const char *first, const char *second)
{
    enum {
        SEGMENT_DIGITS = 6
    };
    size_t same = 0;
    while (first[same] && first[same] == second[same])
        same++;
    while (same > 0 && isdigit((unsigned char)first[same - 1]))
        same--;
    return same > 0 && first[same - 1] == '.' &&
           strspn(first + same, "0123456789") >= SEGMENT_DIGITS;
}

void inputs_start_progress(const struct buffer *inputs, unsigned passes)
{
    uint64_t total = 0;
    BUFFER_FOR_EACH(const struct input, input, inputs)
        total += file_size_of(input->path);
    if (diagnostic_sink.will_read)
        diagnostic_sink.will_read(passes * total);
}

bool inputs_list(char **paths, int count, struct buffer *inputs)
{
    bool is_listed = true;
    for (int i = 0; i < count; i++) {
        size_t size_before = inputs->size;
        if (inputs_is_folder(paths[i]))
            is_listed &= add_folder(inputs, paths[i]);
        else
            add_file(inputs, paths[i]);
        if (inputs->size == size_before) {
            diagnostic("%s holds no " TRACE_EXTENSION " file", paths[i]);
            is_listed = false;
        }
    }
    struct map groups = {0};
    BUFFER_FOR_EACH(struct input, input, inputs) {
        if (!input->identity.run_id && input->position &&
            are_named_as_one_run(input[-1].path, input->path))
            input->group = input[-1].group;
        if (!input->identity.run_id)
            continue;
        input->group = (map_get(&groups, input->identity.run_id) ?: input->group + 1) - 1;
        must_put(&groups, input->identity.run_id, input->group + 1);
    }
    map_free(&groups);
    if (inputs->size)
        qsort(inputs->data, BUFFER_COUNT(inputs, struct input), sizeof(struct input),
              compare_inputs);
    return is_listed;
}

void inputs_free(struct buffer *inputs)
{
    BUFFER_FOR_EACH(struct input, input, inputs)
        free(input->path);
    buffer_free(inputs);
}

size_t inputs_in_run(const struct input *inputs, size_t count)
{
    size_t end = 0;
    while (end < count && inputs[end].group == inputs->group)
        end++;
    return end;
}
