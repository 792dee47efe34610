#include "cli/cli.h"
#include "output/report/report.h"
#include "output/state/windows.h"

// Prints each excess, and says whether there was one.
static bool trips(FILE *out, const struct windows *windows, const uint64_t limits[FIGURE_COUNT])
{
    bool has_failed = !windows->each.size, is_partial = false;
    if (has_failed)
        diagnostic("no range named %s has ended while recording was on, so nothing was checked",
                   windows->pattern);
    BUFFER_FOR_EACH(const struct window, window, &windows->each) {
        is_partial |= window->is_partial;
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
            if (window->figures[figure].total <= limits[figure])
                continue;
            window_print_excess(out, window, figure, limits[figure]);
            has_failed = true;
        }
    }
    if (is_partial)
        diagnostic("the trace lacks some calls or allocations, so it cannot show that all is well");
    return has_failed || is_partial;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"name", required_argument, NULL, 'n'},
                                          {"last", no_argument, NULL, 'l'},
                                          {"max-leaked", required_argument, NULL, 'L'},
                                          {"max-peak", required_argument, NULL, 'P'},
                                          {"max-syncs", required_argument, NULL, 'S'},
                                          {"error-exitcode", required_argument, NULL, 'e'},
                                          {"top", required_argument, NULL, 't'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    struct windows windows = {.pattern = "*"};
    uint64_t limits[FIGURE_COUNT] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    size_t rows = REPORT_DEFAULT_ROWS;
    int exit_code = EXIT_FAILED;
    bool as_json = false, is_gate = false;
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        as_json |= option == 'j';
        is_gate |= option == 'L' || option == 'P' || option == 'S';
        windows.takes_last |= option == 'l';
        if (option == 'n')
            windows.pattern = optarg;
        else if (option == 'L')
            limits[FIGURE_LEAKED] = cli_size("--max-leaked", optarg);
        else if (option == 'P')
            limits[FIGURE_PEAK] = cli_size("--max-peak", optarg);
        else if (option == 'S')
            limits[FIGURE_WAITS] = cli_number("--max-syncs", optarg, UINT64_MAX);
        else if (option == 'e')
            exit_code = (int)cli_number("--error-exitcode", optarg, UINT8_MAX);
        else if (option == 't')
            rows = cli_rows(optarg);
    }
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
    for (int i = optind; i < argc; i++)
        if (strcmp(argv[i], "-") == 0)
            cli_usage_error("standard input will not do, since a trace is read twice");
    int status = windows_read(&windows, argv + optind, argc - optind);
    if (as_json)
        windows_print_json(stdout, &windows);
    else if (!is_gate && (status == EXIT_OK || windows.each.size))
        windows_print_text(stdout, &windows, rows);
    if (is_gate && status == EXIT_OK && trips(as_json ? stderr : stdout, &windows, limits))
        status = exit_code;
    windows_free(&windows);
    return status;
}

const struct verb ranges_verb = {
    "ranges",
    "show what each range, step or test cost, and hold it to limits",
    "usage: cutrace ranges [OPTIONS] TRACE...\n"
    "\n"
    "Lists each instance of a range, with what its whole process did meanwhile: device time, "
    "waits\n"
    "for the GPU, and the peak and the remainder of the memory that it allocated there.\n"
    "\n"
    "  --name PATTERN       only ranges with such a name, such as 'step*'\n"
    "  --last               only the last one of each process\n"
    "  --top N              rows (15; 0 for all)\n"
    "  --json               every row with its lines, as one JSON object\n"
    "\n"
    "For CI. With a limit, it prints only what is over it, with the lines, and then exits with 1:\n"
    "  --max-leaked SIZE    memory that is still live at the range's end\n"
    "  --max-peak SIZE      memory at its peak\n"
    "  --max-syncs N        waits for the GPU, and copies that block\n"
    "  --error-exitcode N   exit with N instead\n"
    "\n"
    "Example:\n"
    "  cutrace ranges --name 'request*' --max-syncs 2 run.pftrace\n",
    run,
};
