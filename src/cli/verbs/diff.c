#include "output/report/diff.h"

#include "analysis/summary/parallel.h"
#include "cli/cli.h"
#include "output/report/report.h"

#include <stdlib.h>

static double parse_threshold(const char *text)
{
    char *end;
    double percent = strtod(text, &end);
    const char *rest = end + strspn(end, " ");
    rest += *rest == '%';
    if (end == text || rest[strspn(rest, " ")] || !(percent >= 0 && percent <= 1e6))
        cli_usage_error("--threshold cannot be %s: give a percentage, such as 5%%", text);
    return percent / 100;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"threshold", required_argument, NULL, 'T'},
                                          {"error-exitcode", required_argument, NULL, 'e'},
                                          {"top", required_argument, NULL, 't'},
                                          {"fail-on", required_argument, NULL, 'F'},
                                          {"markdown", no_argument, NULL, 'm'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    double threshold = DEFAULT_THRESHOLD;
    size_t rows = REPORT_DEFAULT_ROWS;
    int if_worse = -1;
    unsigned gates = DEFAULT_GATES;
    bool as_json = false, as_markdown = false, is_gate = false;
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        as_json |= option == 'j';
        as_markdown |= option == 'm';
        is_gate |= option == 'T' || option == 'F';
        if (option == 'T')
            threshold = parse_threshold(optarg);
        else if (option == 'F')
            gates = cli_keywords("--fail-on", optarg, gate_names, COUNT_OF(gate_names));
        else if (option == 'e')
            if_worse = (int)cli_number("--error-exitcode", optarg, UINT8_MAX);
        else if (option == 't')
            rows = cli_rows(optarg);
    }
    if (as_json && as_markdown)
        cli_usage_error("give only one of --json and --markdown");
    if (argc - optind != 2)
        cli_usage_error("give two traces, or two folders");
    struct summary runs[2] = {0};
    int status = summarise(&runs[0], argv + optind, 1, NULL);
    status |= summarise(&runs[1], argv + optind + 1, 1, NULL);
    if (runs[0].processes.size && runs[1].processes.size) {
        struct comparison comparison;
        compare_runs(&comparison, runs, threshold, gates);
        if (as_json)
            diff_print_json(stdout, &comparison);
        else
            diff_print_text(stdout, &comparison, rows, as_markdown);
        if (comparison_is_worse(&comparison) && status == EXIT_OK)
            status = if_worse >= 0 ? if_worse : is_gate;
        buffer_free(&comparison.differences);
    } else if (status == EXIT_OK) {
        diagnostic("%s holds no process", argv[optind + (runs[0].processes.size > 0)]);
        status = EXIT_FAILED;
    }
    summary_free(&runs[0]);
    summary_free(&runs[1]);
    return status;
}

const struct verb diff_verb = {
    "diff",
    "show what changed between two runs",
    "usage: cutrace diff [OPTIONS] A B\n"
    "\n"
    "Compares step time, memory, kernels and calls. Each of A and B is a trace or a folder.\n"
    "Runs of different lengths are compared for each step, and a change within the noise is none.\n"
    "\n"
    "  --threshold PERCENT   the least change that counts (5%); exit with 1 if B is worse\n"
    "  --fail-on LIST        what makes B worse, and exit with 1 then: any of time, peak, leaks,\n"
    "                        kernels, new-kernels, device-time (time,peak,leaks,kernels)\n"
    "  --error-exitcode N    exit with N if B is worse\n"
    "  --top N               rows in each table (15; 0 for all)\n"
    "  --markdown            as Markdown, for a pull request\n"
    "  --json                every row, as one JSON object\n"
    "\n"
    "Example:\n"
    "  cutrace diff --threshold 10% main.pftrace branch.pftrace\n",
    run,
};
