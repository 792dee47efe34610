#include "base/settings/settings.h"
#include "cli/child.h"
#include "cli/cli.h"
#include "cli/manifest.h"
#include "cli/verbs/recover.h"
#include "output/report/report.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    FIRST_SETTING = 256,
    MAX_OPTIONS = 32
};

static bool is_switch(const struct setting *setting)
{
    return strcmp(setting->takes, "0|1") == 0;
}

void print_run_settings(void)
{
    puts("\nOptions, each of which is also a variable:");
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count;
         setting++) {
        char *flag = must_format("%s--%s %s", strcmp(setting->flag, "output") == 0 ? "-o, " : "",
                                 setting->flag, is_switch(setting) ? "" : setting->takes);
        printf("  %-29s %s\n      %s\n", flag, setting->variable, setting->help);
        free(flag);
    }
}

static void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        out_of_memory();
}

// Flags become variables, so that both are checked and read in one way. Returns --python.
static const char *parse_settings(struct settings *settings, int argc, char **argv)
{
    struct option known[MAX_OPTIONS] = {HELP_OPTION, {"python", required_argument, NULL, 'P'}};
    const char *python = NULL;
    for (size_t i = 0; i < setting_count; i++)
        known[i + 2] =
            (struct option){setting_table[i].flag,
                            is_switch(&setting_table[i]) ? optional_argument : required_argument,
                            NULL, FIRST_SETTING + (int)i};
    char problem[SETTING_PROBLEM_MAX];
    for (int option; (option = cli_next_option(argc, argv, "+:ho:", known)) != -1;) {
        if (option == 'P') {
            python = optarg;
            continue;
        }
        const struct setting *setting =
            option == 'o' ? setting_for_flag("output") : &setting_table[option - FIRST_SETTING];
        char flag[32];
        snprintf(flag, sizeof flag, "--%s", setting->flag);
        if (!settings_set(settings, setting, flag, optarg ?: "1", problem))
            cli_usage_error("%s", problem);
        set_variable(setting->variable, optarg ?: "1");
    }
    for (char **entry = environ; *entry; entry++)
        if (!settings_apply(settings, *entry, problem))
            cli_usage_error("%s", problem);
    if (optind == argc)
        cli_usage_error("give a command to run");
    return python;
}

// Children that start in other folders must still write to this one.
static void anchor_output(const char *pattern)
{
    char *folder = getcwd(NULL, 0);
    if (folder && pattern[0] != '/') {
        struct buffer anchored = {0};
        for (const char *at = folder; *at; at++)
            buffer_append(&anchored, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
        buffer_printf(&anchored, "%s%s", folder[1] ? "/" : "", pattern);
        if (anchored.failed)
            out_of_memory();
        set_variable("CUTRACE_OUTPUT", (const char *)anchored.data);
        buffer_free(&anchored);
    }
    free(folder);
}

// On stderr, because stdout is the program's.
static void report_run(const struct manifest *manifest, const struct settings *settings,
                       bool has_succeeded)
{
    struct buffer paths = {0};
    bool is_known = manifest_read(manifest, &paths);
    size_t count = BUFFER_COUNT(&paths, char *);
    if (count) {
        fputc('\n', stderr);
        report_traces(
            stderr, BUFFER_ITEMS(&paths, char *), (int)count,
            &(struct report_options){.rows = REPORT_DEFAULT_ROWS, .repeats_ending = true});
    } else if (is_known && has_succeeded) {
        diagnostic(
            "no trace was written, or none is left: unless a line above says why, no process "
            "%scalled the CUDA driver",
            settings->ranks[0] ? "that CUTRACE_RANKS lists " : "");
    }
    for (size_t i = 0; i < count; i++)
        free(BUFFER_ITEMS(&paths, char *)[i]);
    buffer_free(&paths);
}

// Its processes are those that were given this manifest.
static void recover_run(const char *manifest)
{
    struct buffer rings = {0};
    rings_list(&rings);
    BUFFER_FOR_EACH(const struct ring, ring, &rings)
        if (strcmp(ring->header.settings.manifest, manifest) == 0 &&
            recover_ring(ring, NULL) == RECOVERY_LACKS_TRACE)
            diagnostic("%s is missing or has changed, so %s is kept: see `cutrace recover --help`",
                       ring->trace, ring->path);
    rings_free(&rings);
}

static int run(int argc, char **argv)
{
    static struct settings settings;
    const char *python = parse_settings(&settings, argc, argv);
    char *library = child_need_library();
    if (!library)
        return EXIT_FAILED;
    child_add_preload(library);
    free(library);
    anchor_output(settings.output);

    static struct manifest manifest;
    manifest_open(&manifest, settings.manifest);
    if (manifest.path[0])
        set_variable("CUTRACE_MANIFEST", manifest.path);

    int status = child_run(argv + optind, python);
    if (manifest.path[0])
        recover_run(manifest.path);
    if (manifest.path[0] && !settings.quiet)
        report_run(&manifest, &settings, status == 0);
    manifest_close(&manifest);
    child_mirror_ending(status);
}

const struct verb run_verb = {
    "run",
    "trace a command, and print its report",
    "usage: cutrace run [OPTIONS] [--] COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs a command with libcutrace.so preloaded, and then prints the report on stderr.\n"
    "Signals and the exit status pass through. Each process that calls CUDA gets its own trace.\n"
    "In a PATTERN, %p is the pid, %h the host, %r the rank, %j the job, %t the time,\n"
    "%q{VAR} a variable and %% a percent sign.\n"
    "\n"
    "  --python PATH   for a Python script that cannot be executed by itself (python3)\n"
    "\n"
    "Example:\n"
    "  cutrace run -o 'traces/rank-%r.pftrace' -- torchrun --nproc-per-node 8 train.py\n",
    run,
};
