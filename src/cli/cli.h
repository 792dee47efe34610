// What the verbs share: exit codes, errors and option parsing.
#pragma once

#include "base/settings/settings.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <getopt.h>
#include <stdio.h>

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

struct verb {
    const char *name;
    const char *summary;
    const char *help;
    int (*run)(int argc, char **argv);
};

extern const struct verb run_verb, report_verb, dump_verb, leaks_verb, hang_verb, top_verb,
    start_verb, stop_verb, snapshot_verb, recover_verb, convert_verb, doctor_verb, diff_verb,
    cut_verb, merge_verb, export_verb, view_verb, hotspots_verb, ranges_verb, library_verb;

// Points to the running verb's help, and exits.
_Noreturn void cli_usage_error(const char *format, ...) PRINTF_LIKE(1);

// getopt_long, which also answers --help and refuses what it does not know.
int cli_next_option(int argc, char **argv, const char *letters, const struct option *options);
#define HELP_OPTION                                                                                \
    {                                                                                              \
        "help", no_argument, NULL, 'h'                                                             \
    }

// An option's value. A bad one is a usage error that names the flag.
uint64_t cli_number(const char *flag, const char *text, uint64_t largest);
uint64_t cli_duration(const char *flag, const char *text);
uint64_t cli_size(const char *flag, const char *text);
enum compression cli_compression(const char *text);
// A list with commas. It returns a bit for each of the names that is in it.
unsigned cli_keywords(const char *flag, const char *list, const char *const *names, size_t count);
// For --top, where 0 means all.
size_t cli_rows(const char *text);

// Takes the value of --debug-dir.
void add_debug_folder(struct buffer *folders, const char *folder);

// Extra lines that follow the verb's help text.
void print_run_settings(void);
