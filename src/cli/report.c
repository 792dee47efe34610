#include "cli/report.h"

#include "cli/cli.h"
#include "cli/inputs.h"

#include <stdlib.h>

static void add_trace(struct call_reader *reader, const char *path, void *summary)
{
    summary_add_trace(summary, reader, path);
}

int report_traces(FILE *out, char **paths, int count, struct report_options options)
{
    struct summary summary = {0};
    int status = inputs_visit(paths, count, add_trace, &summary);
    summary_sort(&summary);
    if (status == EXIT_OK || summary.processes.size) {
        if (options.as_json)
            report_print_json(out, &summary);
        else
            report_print_text(out, &summary, options.rows);
    }
    summary_free(&summary);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'}, {"top", required_argument, NULL, 't'}, HELP_OPTION, {0}};
    struct report_options options = {.rows = REPORT_DEFAULT_ROWS};
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        if (option == 'j')
            options.as_json = true;
        else
            options.rows = cli_rows(optarg);
    }
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
    return report_traces(stdout, argv + optind, argc - optind, options);
}

const struct verb report_verb = {
    "report",
    "sum up calls, errors and device time",
    "usage: cutrace report [OPTIONS] TRACE...\n"
    "\n"
    "Sums up the calls, errors, kernels, copies, NVTX ranges and callbacks of traces.\n"
    "A TRACE is a file (gzipped or not), a folder, or - for standard input.\n"
    "\n"
    "  --top N   rows in each table (15; 0 for all)\n"
    "  --json    every row, as one JSON object\n"
    "\n"
    "Example:\n"
    "  cutrace report --top 30 traces/\n",
    run,
};
