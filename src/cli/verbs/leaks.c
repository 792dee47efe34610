#include "output/state/leaks.h"

#include "cli/cli.h"
#include "output/stack_format.h"
#include "output/terminal.h"

#include <stdlib.h>

enum {
    DEFAULT_ROWS = 10
};

// In the order of `failure_names`.
enum failure {
    FAIL_ON_LEAKS = 1,
    FAIL_ON_ERRORS = 2,
    FAIL_ON_GROWTH = 4,
    FAIL_ON_KEPT = 8,
    FAIL_ON_HANDLES = 16,
    FAIL_ON_OOM = 32
};
static const char *const failure_names[] = {"leaks", "errors", "growth", "kept", "handles", "oom"};

struct gate {
    int exit_code;
    unsigned failures;
    uint64_t threshold;
};

static void set_view(struct memory_view *view, enum view_kind kind)
{
    if (view->kind != VIEW_UNFREED)
        cli_usage_error("give only one of --peak, --at and --to");
    view->kind = kind;
}

static void take_view_option(struct memory_view *view, int option)
{
    if (option == 'p') {
        set_view(view, VIEW_PEAK);
    } else if (option == 'f') {
        view->from_ns = cli_duration("--from", optarg);
    } else if (option == 'd') {
        view->has_device = true;
        view->device = (unsigned)cli_number("--device", optarg, MAX_DEVICES - 1);
    } else {
        set_view(view, VIEW_LIVE);
        view->to_ns = cli_duration(option == 'a' ? "--at" : "--to", optarg);
    }
}

// False if a suppression file is bad.
static bool parse_options(struct leak_report *report, struct gate *gate, bool *as_json, int argc,
                          char **argv)
{
    static const struct option known[] = {{"peak", no_argument, NULL, 'p'},
                                          {"at", required_argument, NULL, 'a'},
                                          {"from", required_argument, NULL, 'f'},
                                          {"to", required_argument, NULL, 't'},
                                          {"device", required_argument, NULL, 'd'},
                                          {"error-exitcode", required_argument, NULL, 'e'},
                                          {"threshold", required_argument, NULL, 'T'},
                                          {"fail-on", required_argument, NULL, 'F'},
                                          {"suppressions", required_argument, NULL, 's'},
                                          {"debug-dir", required_argument, NULL, 'D'},
                                          {"full-stacks", no_argument, NULL, 'S'},
                                          {"top", required_argument, NULL, 'n'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    struct memory_view *view = &report->leaks.replay.view;
    bool is_good = true, has_gate_option = false, has_exit_code = false;
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        has_gate_option |= option == 'T' || option == 'F';
        has_exit_code |= option == 'e';
        if (option == 'e')
            gate->exit_code = (int)cli_number("--error-exitcode", optarg, 255);
        else if (option == 'T')
            gate->threshold = cli_size("--threshold", optarg);
        else if (option == 'F')
            gate->failures =
                cli_keywords("--fail-on", optarg, failure_names, COUNT_OF(failure_names));
        else if (option == 's')
            is_good &= suppressions_load(&report->suppressions, optarg);
        else if (option == 'D')
            add_debug_folder(&report->analysis.stacks.lines.folders, optarg);
        else if (option == 'S')
            report->shows_whole_stacks = true;
        else if (option == 'n')
            report->rows = cli_rows(optarg);
        else if (option == 'j')
            *as_json = true;
        else
            take_view_option(view, option);
    }
    if (has_gate_option && !has_exit_code)
        gate->exit_code = EXIT_FAILED;
    if (view->from_ns &&
        (view->kind == VIEW_PEAK || (view->kind == VIEW_LIVE && view->from_ns > view->to_ns)))
        cli_usage_error(view->kind == VIEW_PEAK ? "--from does not go with --peak"
                                                : "--from must not be later than --to");
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
    return is_good;
}

// A running process's ledger is whole so far, if it came with its ring.
static bool has_lost_end(const struct leak_report *report)
{
    BUFFER_FOR_EACH(const struct process_memory, process, &report->leaks.processes)
        if (!process->facts.is_complete && strcmp(process->facts.ending, ENDING_RUNNING) != 0)
            return true;
    return report->analysis.reader.unstored_calls > 0;
}

static bool trips(struct gate gate, const struct leak_report *report)
{
    const struct leak_totals *totals = &report->totals;
    uint64_t own = totals->leaked.bytes - totals->kept.bytes + totals->growing_tensor_bytes;
    // Growing tensors lie inside PyTorch's cache, which is among what is kept.
    uint64_t bytes = gate.failures & FAIL_ON_LEAKS ? own : 0;
    if (gate.failures & FAIL_ON_KEPT)
        bytes = gate.failures & FAIL_ON_LEAKS ? totals->leaked.bytes : totals->kept.bytes;
    const struct {
        bool has_failed;
        const char *cause;
    } checks[] = {
        {bytes > gate.threshold, "more memory was never freed than --threshold allows"},
        {gate.failures & FAIL_ON_ERRORS && totals->bad_frees, "a free was mistaken"},
        {gate.failures & FAIL_ON_GROWTH && totals->risings, "something grows steadily"},
        {gate.failures & FAIL_ON_HANDLES && totals->handles, "a handle was never released"},
        {gate.failures & FAIL_ON_OOM && totals->lacks, "memory ran out"},
        {report->leaks.lost_objects > 0,
         "the ledger lost objects, so it cannot show that all is well"},
        {has_lost_end(report), "a trace lacks its end, so it cannot show that all is well"}};
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        if (checks[i].has_failed) {
            diagnostic("exit status %d, because %s", gate.exit_code, checks[i].cause);
            return true;
        }
    }
    return false;
}

static int run(int argc, char **argv)
{
    struct leak_report report = {.rows = DEFAULT_ROWS};
    struct gate gate = {.failures = FAIL_ON_LEAKS | FAIL_ON_ERRORS};
    bool as_json = false;
    leaks_add_passes(&report.leaks, &report.analysis);
    // Growth is given for each step, and only the calls show those.
    analysis_add_pass(&report.analysis, (struct pass){.depth = READS_EVENTS});
    int status = parse_options(&report, &gate, &as_json, argc, argv)
                     ? analysis_read(&report.analysis, argv + optind, argc - optind)
                     : EXIT_USAGE;
    leaks_finish(&report.leaks);
    suppressions_apply(&report.suppressions, &report.leaks);
    report.totals = leaks_add_up(&report.leaks);
    if (status == EXIT_OK || report.leaks.processes.size) {
        FILE *out = as_json ? stdout : terminal_fit(stdout);
        (as_json ? leaks_print_json : leaks_print_text)(out, &report);
        terminal_unfit(out, stdout);
    }
    stacks_explain_missing_lines(&report.analysis.stacks);
    if (status == EXIT_OK && gate.exit_code && trips(gate, &report))
        status = gate.exit_code;
    suppressions_free(&report.suppressions);
    leaks_free(&report.leaks);
    analysis_free(&report.analysis);
    return status;
}

const struct verb leaks_verb = {
    "leaks",
    "show what was never freed, or keeps growing",
    "usage: cutrace leaks [OPTIONS] TRACE...\n"
    "\n"
    "Lists the memory and handles that were never freed, by stack, largest first. It also shows\n"
    "what grows, mistaken frees, and who held the memory when it ran out. The process may still\n"
    "be running. A TRACE is a file (gzipped or not), a folder, or - for standard input.\n"
    "\n"
    "  --peak               what was live at the peak instead\n"
    "  --at TIME            what was live this long after the first call, such as 90s or 2h\n"
    "  --from TIME          only what was made since\n"
    "  --to TIME            with --from: what was made in between, and was still live then\n"
    "  --device N           only this device\n"
    "  --top N              rows in each list (10; 0 for all)\n"
    "  --full-stacks        every frame, not only your own\n"
    "  --debug-dir FOLDER   look for binaries and debug files here too\n"
    "  --json               everything, as one JSON object\n"
    "\n"
    "For CI:\n"
    "  --error-exitcode N   exit with N if something on the --fail-on list is found,\n"
    "                       or the ledger is incomplete\n"
    "  --fail-on LIST       any of leaks, errors, growth, kept, handles, oom (leaks,errors)\n"
    "  --threshold SIZE     allow this much unfreed memory, such as 64M (0)\n"
    "  --suppressions FILE  ignore what its lines match, such as function:load_* or "
    "library:libx.so\n"
    "\n"
    "Example:\n"
    "  cutrace leaks --error-exitcode 3 --threshold 1M traces/\n",
    run,
};
