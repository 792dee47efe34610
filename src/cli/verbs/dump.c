#include "output/dump.h"

#include "cli/cli.h"
#include "reader/inputs.h"

static void add_patterns(struct buffer *patterns, const char *flag, const char *list)
{
    for (const char *at = list;; at++) {
        at += strspn(at, " ");
        size_t span = strcspn(at, ",");
        size_t length = span;
        while (length > 0 && at[length - 1] == ' ')
            length--;
        if (length == 0)
            cli_usage_error("%s cannot be \"%s\": give a pattern, or several with commas between",
                            flag, list);
        buffer_append(patterns, at, length);
        buffer_append(patterns, "", 1);
        at += span;
        if (!*at)
            return;
    }
}

static void parse_options(struct dump *dump, int argc, char **argv)
{
    static const struct option known[] = {{"name", required_argument, NULL, 'n'},
                                          {"thread", required_argument, NULL, 't'},
                                          {"failed", no_argument, NULL, 'f'},
                                          {"min-duration", required_argument, NULL, 'd'},
                                          {"timeline", no_argument, NULL, 'l'},
                                          {"samples", no_argument, NULL, 'p'},
                                          {"stacks", no_argument, NULL, 's'},
                                          {"debug-dir", required_argument, NULL, 'D'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        if (option == 'n')
            add_patterns(&dump->names, "--name", optarg);
        else if (option == 't')
            add_patterns(&dump->threads, "--thread", optarg);
        else if (option == 'f')
            dump->failed_only = true;
        else if (option == 'l')
            dump->lists_timeline = true;
        else if (option == 'p')
            dump->lists_samples = true;
        else if (option == 'j')
            dump->as_json = true;
        else if (option == 's')
            dump->shows_stacks = true;
        else if (option == 'D')
            add_debug_folder(&dump->analysis.stacks.lines.folders, optarg);
        else
            dump->min_duration_ns = cli_duration("--min-duration", optarg);
    }
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
}

static int run(int argc, char **argv)
{
    inputs_are_printed_at_once = true;
    struct dump dump = {0};
    parse_options(&dump, argc, argv);
    dump.has_several_inputs = argc - optind > 1 || inputs_is_folder(argv[optind]);
    dump_start(&dump);
    int status = analysis_read(&dump.analysis, argv + optind, argc - optind);
    dump_finish(&dump, status == EXIT_OK);
    return status;
}

const struct verb dump_verb = {
    "dump",
    "print one line for each call",
    "usage: cutrace dump [OPTIONS] TRACE...\n"
    "\n"
    "Prints one line for each call: seconds since the first, thread, arguments, result, duration.\n"
    "A TRACE is a file (gzipped or not), a folder, or - for standard input.\n"
    "\n"
    "  --name PATTERNS      calls or exact symbols, such as 'cuMem*,cuLaunchKernel'\n"
    "  --thread PATTERNS    thread ids or names\n"
    "  --failed             only calls that returned an error\n"
    "  --min-duration TIME  only calls that took this long, such as 250us or 2s\n"
    "  --timeline           device work, callbacks and NVTX ranges too\n"
    "  --samples            the samples of threads too, each named by its state\n"
    "  --stacks             the stack of each call that has one\n"
    "  --debug-dir FOLDER   look for binaries and debug files here too\n"
    "  --json               one JSON object, with a call on each line\n"
    "\n"
    "Example:\n"
    "  cutrace dump --name 'cuMem*' --min-duration 1ms run.pftrace\n",
    run,
};
