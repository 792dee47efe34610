#include "base/settings/settings.h"

#include "base/settings/output_path.h"
#include "base/settings/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PREFIX "CUTRACE_"
#define SPACES " \t\r\n"
#define QUOTES "\"'"

static size_t trim_spaces(const char **value, size_t length)
{
    while (length && strchr(SPACES, (*value)[length - 1]))
        length--;
    for (; length && strchr(SPACES, **value); length--)
        ++*value;
    return length;
}

size_t setting_trim(const char **value)
{
    size_t length = trim_spaces(value, strlen(*value));
    if (length < 2 || !strchr(QUOTES, **value) || (*value)[length - 1] != **value)
        return length;
    ++*value;
    return trim_spaces(value, length - 2);
}

// The position of `value` among the words between bars, or -1.
static int find_keyword(const char *keywords, const char *value)
{
    size_t length = strlen(value);
    for (int position = 0; *keywords; position++) {
        size_t keyword_length = strcspn(keywords, "|");
        if (keyword_length == length && strncasecmp(keywords, value, length) == 0)
            return position;
        keywords += keyword_length + (keywords[keyword_length] == '|');
    }
    return -1;
}

static bool store_choice(const struct setting *setting, int choice, int *field, char *problem)
{
    if (choice < 0)
        snprintf(problem, SETTING_PROBLEM_MAX, "use one of %s", setting->takes);
    else
        *field = choice;
    return choice >= 0;
}

static bool parse_keyword(const struct setting *setting, const char *value, void *field,
                          char *problem)
{
    return store_choice(setting, find_keyword(setting->takes, value), field, problem);
}

static bool parse_switch(const struct setting *setting, const char *value, void *field,
                         char *problem)
{
    return store_choice(setting, find_keyword("0|1|off|on|no|yes|false|true", value) % 2, field,
                        problem);
}

static bool parse_tensors(const struct setting *setting, const char *value, void *field,
                          char *problem)
{
    int is_on;
    if (!parse_switch(setting, value, &is_on, problem))
        return parse_keyword(setting, value, field, problem);
    *(int *)field = is_on ? TENSORS_ON : TENSORS_OFF;
    return true;
}

static bool refuse(char *problem, const char *remedy)
{
    snprintf(problem, SETTING_PROBLEM_MAX, "%s", remedy);
    return false;
}

static bool refuse_length(char *problem)
{
    snprintf(problem, SETTING_PROBLEM_MAX, "use a path of under %d bytes", PATH_MAX);
    return false;
}

// No shell has read a value that came from an env file, or that was in quotes.
static bool store_path(const char *value, bool is_pattern, char *field, char *problem)
{
    bool is_at_home = value[0] == '~' && (value[1] == '/' || !value[1]);
    const char *home = is_at_home ? getenv("HOME") : "";
    if (!home || (is_at_home && home[0] != '/'))
        return refuse(problem, "HOME is not set, so write the folder out in place of ~");
    if (value[0] == '$' || (value[0] == '~' && !is_at_home))
        return refuse(problem, "no shell has expanded its start: write the folder out");
    if (value[0] && (strchr(QUOTES, value[0]) || strchr(QUOTES, value[strlen(value) - 1])))
        return refuse(problem, "it has a quote at one end: remove that");
    if (strpbrk(value, "\r\n"))
        return refuse(problem, "it has a line break: remove that");
    if (strstr(value, " # "))
        return refuse(problem, "it ends in a comment: put that on a line of its own");
    if (2 * strlen(home) + strlen(value) >= PATH_MAX)
        return refuse_length(problem);
    for (; *home; home++) {
        *field++ = *home;
        if (*home == '%' && is_pattern)
            *field++ = '%';
    }
    memcpy(field, value + is_at_home, strlen(value + is_at_home) + 1);
    return true;
}

static bool parse_path(const struct setting *setting, const char *value, void *field, char *problem)
{
    (void)setting;
    return store_path(value, false, field, problem);
}

static bool parse_pattern(const struct setting *setting, const char *value, void *field,
                          char *problem)
{
    (void)setting;
    return output_pattern_is_valid(value)
               ? store_path(value, true, field, problem)
               : refuse(problem, "after % use p, h, r, j, t, q{VARIABLE} or %");
}

static bool parse_max_size(const struct setting *setting, const char *value, void *field,
                           char *problem)
{
    (void)setting;
    uint64_t bytes = 0;
    if (find_keyword("none", value) != 0 &&
        (!parse_size(value, &bytes) || bytes < SMALLEST_MAX_SIZE))
        return refuse(problem, "use none, or a size of at least 64K, such as 512M or 2GiB");
    *(uint64_t *)field = bytes;
    return true;
}

static bool parse_start(const struct setting *setting, const char *value, void *field,
                        char *problem)
{
    (void)setting;
    int mode = find_keyword("now|profiler|manual", value);
    struct start start = {.mode = mode < 0 ? START_NOW : (unsigned)mode};
    if (mode < 0 && !parse_duration(value, &start.delay_ns))
        return refuse(problem, "use now, profiler, manual, or a delay such as 30s or 5m");
    *(struct start *)field = start;
    return true;
}

static bool parse_length(const struct setting *setting, const char *value, void *field,
                         char *problem)
{
    (void)setting;
    uint64_t ns = 0;
    if (find_keyword("none", value) != 0 && (!parse_duration(value, &ns) || !ns))
        return refuse(problem, "use none, or a length such as 500ms, 30s or 5m");
    *(uint64_t *)field = ns;
    return true;
}

static bool parse_ranks(const struct setting *setting, const char *value, void *field,
                        char *problem)
{
    return rank_list_is_valid(value) ? parse_path(setting, value, field, problem)
                                     : refuse(problem, "use all, or a list such as 0,8-15");
}

// A relative folder would mean another one to each process, and to whoever looks for their rings.
static bool parse_rings(const struct setting *setting, const char *value, void *field,
                        char *problem)
{
    bool is_none = find_keyword(NO_RINGS, value) == 0;
    return is_none || value[0] == '/' || value[0] == '~'
               ? parse_path(setting, is_none ? NO_RINGS : value, field, problem)
               : refuse(problem, "use none, or a folder's full path");
}

const struct setting setting_table[] = {
    {"CUTRACE_OUTPUT", "output", "PATTERN", "a file pattern or a folder (" DEFAULT_OUTPUT ")",
     offsetof(struct settings, output), parse_pattern},
    {"CUTRACE_CALLS", "calls", "auto|all", "all: fold no getters, and wait rather than drop",
     offsetof(struct settings, calls), parse_keyword},
    {"CUTRACE_GPU", "gpu", "auto|all|cupti|off|cupti-sampled",
     "time device work within a budget, always, by CUPTI, never, or by CUPTI in spells",
     offsetof(struct settings, gpu), parse_keyword},
    {"CUTRACE_GRAPHS", "graphs", "auto|counts|off",
     "count the nodes of graphs, and with auto time them in a twin",
     offsetof(struct settings, graphs), parse_keyword},
    {"CUTRACE_STACKS", "stacks", "auto|launch|all|none|minimal",
     "auto: sample them; minimal: only for memory, failures and slow calls",
     offsetof(struct settings, stacks), parse_keyword},
    {"CUTRACE_HOST", "host", "auto|off", "sample the threads, mainly while the device idles",
     offsetof(struct settings, host), parse_keyword},
    {"CUTRACE_ARGS", "args", "api|kernel", "kernel: also the parameters of each kernel",
     offsetof(struct settings, args), parse_keyword},
    {"CUTRACE_TENSORS", "tensors", "auto|off|on",
     "follow a sample of the blocks in PyTorch's and JAX's pools, none, or all",
     offsetof(struct settings, tensors), parse_tensors},
    {"CUTRACE_NVTX", "nvtx", "auto|all|off",
     "auto: take ranges, unless that changes the program or displaces its tool",
     offsetof(struct settings, nvtx), parse_keyword},
    {"CUTRACE_COLLECTIVES", "collectives", "auto|off", "record NCCL's operations by communicator",
     offsetof(struct settings, collectives), parse_keyword},
    {"CUTRACE_FAULTS", "faults", "suspects|core",
     "core: have the driver dump a light core, which names a faulting kernel",
     offsetof(struct settings, faults), parse_keyword},
    {"CUTRACE_COMPRESS", "compress", "zstd|deflate|none", "deflate opens in Perfetto before v58",
     offsetof(struct settings, compression), parse_keyword},
    {"CUTRACE_MAX_SIZE", "max-size", "SIZE", "rotate through files, and keep the newest that fit",
     offsetof(struct settings, max_size), parse_max_size},
    {"CUTRACE_START", "start", "WHEN", "now, profiler (cuProfilerStart), manual, or a delay",
     offsetof(struct settings, start), parse_start},
    {"CUTRACE_DURATION", "duration", "TIME", "stop recording this long after each start",
     offsetof(struct settings, duration_ns), parse_length},
    {"CUTRACE_RANKS", "ranks", "LIST", "trace only these ranks, such as 0,8-15",
     offsetof(struct settings, ranks), parse_ranks},
    {"CUTRACE_RINGS", "rings", "FOLDER",
     "shared memory that outlives a crash (" DEFAULT_RINGS "), or none",
     offsetof(struct settings, rings), parse_rings},
    {"CUTRACE_QUIET", "quiet", "0|1", "print no closing lines", offsetof(struct settings, quiet),
     parse_switch},
    {"CUTRACE_MANIFEST", "manifest", "FILE", "append each trace's path to this file",
     offsetof(struct settings, manifest), parse_path},
};
const size_t setting_count = COUNT_OF(setting_table);

const struct setting *setting_for_flag(const char *flag)
{
    for (size_t i = 0; i < setting_count; i++)
        if (strcmp(setting_table[i].flag, flag) == 0)
            return &setting_table[i];
    return NULL;
}

struct short_text setting_keyword(const char *flag, int choice)
{
    const char *keywords = setting_for_flag(flag)->takes;
    for (; choice > 0; choice--)
        keywords += strcspn(keywords, "|") + 1;
    struct short_text out = {{0}};
    memcpy(out.text, keywords, strcspn(keywords, "|"));
    return out;
}

bool settings_set(struct settings *settings, const struct setting *setting, const char *typed_name,
                  const char *value, char problem[SETTING_PROBLEM_MAX])
{
    static char clean[PATH_MAX];
    char remedy[SETTING_PROBLEM_MAX];
    size_t length = setting_trim(&value);
    snprintf(clean, sizeof clean, "%.*s", (int)length, value);
    if (length < sizeof clean
            ? setting->parse(setting, clean, (char *)settings + setting->offset, remedy)
            : refuse_length(remedy))
        return true;
    snprintf(problem, SETTING_PROBLEM_MAX, "%s cannot be \"%.80s\": %.200s", typed_name, clean,
             remedy);
    return false;
}

bool settings_apply(struct settings *settings, const char *entry, char problem[SETTING_PROBLEM_MAX])
{
    if (strncmp(entry, PREFIX, strlen(PREFIX)) != 0)
        return true;
    size_t length = strcspn(entry, "=");
    const char *value = entry + length + (entry[length] == '=');
    for (size_t i = 0; i < setting_count; i++) {
        const char *variable = setting_table[i].variable;
        if (strlen(variable) == length && strncmp(entry, variable, length) == 0)
            return !setting_trim(&(const char *){value}) ||
                   settings_set(settings, &setting_table[i], variable, value, problem);
    }
    int used = snprintf(problem, SETTING_PROBLEM_MAX, "%.*s is not a setting: unset it, or use",
                        (int)min_u64(length, 60), entry);
    for (size_t i = 0; i < setting_count && used < SETTING_PROBLEM_MAX; i++)
        used += snprintf(problem + used, (size_t)(SETTING_PROBLEM_MAX - used), "%s %s",
                         i ? "," : "", setting_table[i].variable);
    return false;
}
