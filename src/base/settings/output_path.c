#include "base/settings/output_path.h"

#include "base/os/files.h"
#include "base/settings/ranks.h"
#include "base/settings/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum {
    VALUE_MAX = 256
};

// The length of the placeholder at `percent`, or 0 if there is none.
static size_t placeholder_length(const char *percent)
{
    if (percent[1] == 'q' && percent[2] == '{') {
        size_t name_length = strcspn(percent + 3, "}");
        bool fits = name_length > 0 && name_length < VALUE_MAX;
        return fits && percent[3 + name_length] ? 4 + name_length : 0;
    }
    return percent[1] && strchr("phrjt%", percent[1]) ? 2 : 0;
}

bool output_pattern_is_valid(const char *pattern)
{
    for (const char *at = strchr(pattern, '%'); at; at = strchr(at + placeholder_length(at), '%'))
        if (placeholder_length(at) == 0)
            return false;
    return true;
}

// Not gmtime_r(), which would load the time zone before the program has set TZ.
static void format_utc(char value[VALUE_MAX])
{
    static const int month_days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    time_t now = time(NULL);
    int second = (int)(now % 86400);
    int day = (int)(now / 86400);
    int year = 1970;
    int month = 0;
    for (;;) {
        bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        int days = month_days[month] + (month == 1 && is_leap);
        if (day < days)
            break;
        day -= days;
        month = (month + 1) % 12;
        year += month == 0;
    }
    snprintf(value, VALUE_MAX, "%04d%02d%02dT%02d%02d%02dZ", year, month + 1, day + 1,
             second / 3600, second / 60 % 60, second % 60);
}

// `scratch` holds the value unless it already exists elsewhere.
static const char *placeholder_value(const char *percent, char scratch[VALUE_MAX])
{
    struct utsname system;
    switch (percent[1]) {
    case 'p':
        snprintf(scratch, VALUE_MAX, "%d", getpid());
        return scratch;
    case 'h':
        snprintf(scratch, VALUE_MAX, "%s", uname(&system) == 0 ? system.nodename : "host");
        return scratch;
    case 'r':
        // A launcher may call CUDA too, as torchrun does, and must not take rank 0's name.
        snprintf(scratch, VALUE_MAX, "%d", rank_of_process());
        return rank_of_process() == NO_RANK ? "none" : scratch;
    case 'j':
        return job_of_process() ?: "0";
    case 't':
        format_utc(scratch);
        return scratch;
    case 'q':
        snprintf(scratch, VALUE_MAX, "%.*s", (int)placeholder_length(percent) - 4, percent + 3);
        return getenv(scratch) ?: "";
    default:
        return "%";
    }
}

static bool append(char path[PATH_MAX], const char *text, size_t length)
{
    size_t used = strlen(path);
    if (used + length >= PATH_MAX)
        return false;
    memcpy(path + used, text, length);
    path[used + length] = '\0';
    return true;
}

static bool append_text(char path[PATH_MAX], const char *text)
{
    return append(path, text, strlen(text));
}

static bool append_expanded(char path[PATH_MAX], const char *pattern)
{
    for (const char *at; (at = strchr(pattern, '%')); pattern = at + placeholder_length(at)) {
        char scratch[VALUE_MAX];
        const char *value = placeholder_value(at, scratch);
        size_t length = setting_trim(&value);
        if (!append(path, pattern, (size_t)(at - pattern)) || !append(path, value, length))
            return false;
    }
    return append_text(path, pattern);
}

int path_anchor(char path[PATH_MAX], const char *folder)
{
    if (path[0] != '/') {
        size_t start = strlen(folder) + !text_ends_with(folder, "/");
        if (start + strlen(path) >= PATH_MAX)
            return ENAMETOOLONG;
        memmove(path + start, path, strlen(path) + 1);
        memcpy(path, folder, start - 1);
        path[start - 1] = '/';
    }
    return 0;
}

int output_path_expand(const char *pattern, const char *folder, char path[PATH_MAX])
{
    path[0] = '\0';
    return append_expanded(path, pattern) ? path_anchor(path, folder) : ENAMETOOLONG;
}

int output_path_settle(char path[PATH_MAX])
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return ESPIPE;
    bool fits = true;
    if (text_ends_with(path, "/"))
        fits = append_expanded(path, DEFAULT_OUTPUT);
    else if (exists && S_ISDIR(status.st_mode))
        fits = append_expanded(path, "/" DEFAULT_OUTPUT);
    else if (!text_ends_with(path, TRACE_EXTENSION))
        fits = append_text(path, TRACE_EXTENSION);
    return fits ? 0 : ENAMETOOLONG;
}
