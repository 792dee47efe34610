#include "output/state/hang.h"

#include "cli/cli.h"
#include "output/stack_format.h"
#include "output/terminal.h"
#include "reader/inputs.h"

#include <unistd.h>

static int read_arguments(struct analysis *analysis, int argc, char **argv)
{
    struct buffer rings = {0};
    int status = EXIT_OK, paths = 0;
    for (int i = optind; i < argc; i++) {
        if (!is_pid(argv[i]) || access(argv[i], F_OK) == 0)
            argv[optind + paths++] = argv[i];
        else if (!rings_of_process(&rings, argv[i]))
            status = EXIT_FAILED;
    }
    if (optind == argc)
        rings_list_live(&rings);
    if (optind == argc && !rings.size)
        cli_usage_error(
            "none of your processes is traced here: give a trace, or a folder of traces");
    BUFFER_FOR_EACH(const struct ring, ring, &rings)
        status |= inputs_visit_process(ring, analysis_add_trace, analysis);
    rings_free(&rings);
    return status | analysis_read(analysis, argv + optind, paths);
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"all", no_argument, NULL, 'a'},
                                          {"full-stacks", no_argument, NULL, 'S'},
                                          {"debug-dir", required_argument, NULL, 'D'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    struct hang_report report = {0};
    bool as_json = false;
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        report.shows_all |= option == 'a';
        report.shows_whole_stacks |= option == 'S';
        as_json |= option == 'j';
        if (option == 'D')
            add_debug_folder(&report.analysis.stacks.lines.folders, optarg);
    }
    analysis_add_pass(&report.analysis, hang_pass(&report.hang));
    int status = read_arguments(&report.analysis, argc, argv);
    hang_finish(&report.hang);
    hang_diagnose(&report.hang, &report.diagnosis);
    FILE *out = as_json ? stdout : terminal_fit(stdout);
    if (report.hang.processes.size)
        (as_json ? hang_print_json : hang_print_text)(out, &report);
    terminal_unfit(out, stdout);
    stacks_explain_missing_lines(&report.analysis.stacks);
    diagnosis_free(&report.diagnosis);
    hang_free(&report.hang);
    analysis_free(&report.analysis);
    return status;
}

const struct verb hang_verb = {
    "hang",
    "show what a process or a job is stuck on",
    "usage: cutrace hang [OPTIONS] [PID|TRACE...]\n"
    "\n"
    "Shows the calls in flight, each stream's oldest unfinished operation, and Python's threads.\n"
    "Of several ranks, it says which collective is stuck, and follows the waits to their root.\n"
    "A TRACE is a file or a folder. With no argument, it takes all of your running processes.\n"
    "\n"
    "  --all                every process in full, not one from each group\n"
    "  --full-stacks        every frame, not only your own\n"
    "  --debug-dir FOLDER   look for binaries and debug files here too\n"
    "  --json               everything, as one JSON object\n"
    "\n"
    "Example:\n"
    "  cutrace hang /shared/traces/job-1234/\n",
    run,
};
