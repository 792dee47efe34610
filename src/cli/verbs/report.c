#include "output/report/report.h"

#include "analysis/summary/digest.h"
#include "analysis/summary/parallel.h"
#include "cli/cli.h"
#include "output/file.h"
#include "output/stack_format.h"

static bool write_digest(const struct summary *summary, const char *path)
{
    FILE *file = output_create(path);
    if (!file)
        return false;
    struct buffer bytes = {0};
    digest_write(summary, &bytes);
    fwrite(bytes.data, 1, bytes.size, file);
    buffer_free(&bytes);
    return output_finish(file, path, true);
}

int report_traces(FILE *out, char **paths, int count, const struct report_options *options)
{
    struct summary summary = {0};
    int status = summarise(&summary, paths, count, &options->debug_folders);
    if (options->digest) {
        status |= write_digest(&summary, options->digest) ? EXIT_OK : EXIT_FAILED;
    } else if (status == EXIT_OK || summary.processes.size) {
        if (!options->as_json)
            summary_join_numbered(&summary);
        summary_sort(&summary);
        if (options->as_json)
            report_print_json(out, &summary);
        else
            report_print_text(out, &summary, options->rows);
        if (options->repeats_ending)
            report_print_ending(out, &summary);
    }
    summary_free(&summary);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"json", no_argument, NULL, 'j'},
                                          {"top", required_argument, NULL, 't'},
                                          {"digest", required_argument, NULL, 'd'},
                                          {"debug-dir", required_argument, NULL, 'D'},
                                          HELP_OPTION,
                                          {0}};
    struct report_options options = {.rows = REPORT_DEFAULT_ROWS};
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        if (option == 'j')
            options.as_json = true;
        else if (option == 'd')
            options.digest = optarg;
        else if (option == 'D')
            add_debug_folder(&options.debug_folders, optarg);
        else
            options.rows = cli_rows(optarg);
    }
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
    int status = report_traces(stdout, argv + optind, argc - optind, &options);
    buffer_free(&options.debug_folders);
    return status;
}

const struct verb report_verb = {
    "report",
    "say where the time went, and what to do about it",
    "usage: cutrace report [OPTIONS] TRACE...\n"
    "\n"
    "Names what costs most time, with its line and a remedy. Then it shows why each device was\n"
    "idle, the steps, any stragglers among ranks, and totals of calls, kernels, copies and "
    "ranges.\n"
    "A TRACE is a file (gzipped or not), a folder, a digest, or - for standard input.\n"
    "\n"
    "  --top N              rows in each list (0 for all)\n"
    "  --json               everything, as one JSON object\n"
    "  --debug-dir FOLDER   look for binaries and debug files here too\n"
    "  --digest FILE        write a part of a report, for a later `report` to add to others\n"
    "\n"
    "Example:\n"
    "  cutrace report --top 30 traces/\n",
    run,
};
