// The values of options.
#include "base/units.h"
#include "cli/cli.h"
#include "reader/inputs.h"
#include "support/set.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    *number = (uint64_t)value;
    return end != text && !end[strspn(end, " ")] && value >= 0 && !errno;
}

uint64_t cli_number(const char *flag, const char *text, uint64_t largest)
{
    uint64_t number;
    if (!parse_number(text, &number) || number > largest)
        cli_usage_error("%s cannot be \"%s\": give a whole number from 0 to %" PRIu64, flag, text,
                        largest);
    return number;
}

uint64_t cli_duration(const char *flag, const char *text)
{
    uint64_t ns = 0;
    if (!parse_duration(text, &ns))
        cli_usage_error("%s cannot be \"%s\": give a number and a unit, such as 250us, 1.5ms or 2s",
                        flag, text);
    return ns;
}

uint64_t cli_size(const char *flag, const char *text)
{
    uint64_t bytes = 0;
    if (!parse_size(text, &bytes))
        cli_usage_error("%s cannot be \"%s\": give a size, such as 4096, 64M or 2GiB", flag, text);
    return bytes;
}

size_t cli_rows(const char *text)
{
    uint64_t rows;
    if (!parse_number(text, &rows))
        cli_usage_error("--top cannot be \"%s\": give a number of rows, or 0 for all", text);
    return rows ?: SIZE_MAX;
}

enum compression cli_compression(const char *text)
{
    static struct settings settings;
    char problem[SETTING_PROBLEM_MAX];
    if (!settings_set(&settings, setting_for_flag("compress"), "--compress", text, problem))
        cli_usage_error("%s", problem);
    return (enum compression)settings.compression;
}

// libdw looks for relative folders beside each binary, and splits its list at colons.
void add_debug_folder(struct buffer *folders, const char *folder)
{
    static struct set names;
    char *path = inputs_is_folder(folder) ? realpath(folder, NULL) : NULL;
    if (!path || strchr(path, ':'))
        cli_usage_error("--debug-dir cannot be \"%s\": give a folder whose path has no colon",
                        folder);
    *(const char **)must_push(folders, sizeof(void *)) = set_add_text(&names, path, strlen(path));
    free(path);
}

unsigned cli_keywords(const char *flag, const char *list, const char *const *names, size_t count)
{
    unsigned chosen = 0;
    size_t which = 0;
    for (const char *at = list + strspn(list, ", "); *at && which < count; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ", ");
        for (which = 0; which < count; which++)
            if (strlen(names[which]) == length && strncasecmp(at, names[which], length) == 0)
                break;
        chosen |= 1U << which;
        at += length;
    }
    if (chosen && which < count)
        return chosen;
    struct buffer all = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&all, "%s%s", !i ? "" : (i + 1 < count ? ", " : " and "), names[i]);
    cli_usage_error("%s cannot be \"%s\": list any of %s", flag, list, (char *)must_have(all.data));
}
