#include "output/state/top.h"

#include "cli/cli.h"
#include "reader/inputs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    SCREEN_ROWS = 3,
    FILE_ROWS = 10,
    USUAL_COLUMNS = 100,
    MOST_PROBLEM_BYTES = 600 // The rest of the screen is for the processes.
};
#define SHORTEST_INTERVAL_NS (50 * NS_PER_MS)
#define HOME_AND_CLEAR "\033[H\033[J"

struct top {
    void (*print)(FILE *out, const struct buffer *processes, struct top_layout layout);
    uint64_t interval_ns;
    size_t rows;
    bool is_once;
    const char *output;
    char **pids; // It ends with NULL. With none, all processes are shown.
};

static void free_watched(struct buffer *processes)
{
    BUFFER_FOR_EACH(struct watched, watched, processes) {
        status_free(watched->status);
        free(watched->status);
    }
    buffer_free(processes);
}

static bool list_rings(const struct top *top, struct buffer *rings)
{
    bool has_all = true;
    for (char **pid = top->pids; *pid; pid++)
        has_all &= rings_of_process(rings, *pid);
    if (!top->pids[0])
        rings_list_live(rings);
    return has_all;
}

static bool is_among(const struct buffer *processes, uint64_t run_id)
{
    BUFFER_FOR_EACH(const struct watched, watched, processes)
        if (watched->run_id == run_id)
            return true;
    return false;
}

// Replaces the earlier readings. False if a process that was asked for is not traced.
static bool refresh(const struct top *top, struct buffer *processes)
{
    struct buffer rings = {0}, fresh = {0};
    bool has_all = list_rings(top, &rings);
    BUFFER_FOR_EACH(const struct ring, ring, &rings) {
        if (is_among(&fresh, ring->header.run_id))
            continue;
        struct status *status = must_have(calloc(1, sizeof *status));
        if (!inputs_visit_status(ring, status_read, status) || !status->hang.processes.size) {
            status_free(status);
            free(status);
            continue;
        }
        const struct status *earlier = NULL;
        BUFFER_FOR_EACH(const struct watched, watched, processes)
            earlier = watched->run_id == ring->header.run_id ? watched->status : earlier;
        status_compare(status, earlier);
        *(struct watched *)must_push(&fresh, sizeof(struct watched)) =
            (struct watched){ring->header.run_id, schedule_is_on(&ring->header.schedule), status};
    }
    rings_free(&rings);
    free_watched(processes);
    *processes = fresh;
    return has_all;
}

// Whole or not at all, because a collector may read it at any moment.
static bool write_file(const struct top *top, const struct buffer *processes,
                       struct top_layout layout)
{
    char *partial = must_format("%s.%d.partial", top->output, getpid());
    FILE *file = fopen(partial, "wxe");
    if (file)
        top->print(file, processes, layout);
    bool is_written = file && fclose(file) == 0 && rename(partial, top->output) == 0;
    if (!is_written)
        diagnostic("cannot write %s: %s", top->output, strerror(errno));
    if (file && !is_written)
        unlink(partial);
    free(partial);
    return is_written;
}

// Clearing the screen wiped them. Those that find no room are forgotten.
static void tell_again(struct buffer *problems)
{
    const char *lines = (const char *)problems->data;
    size_t at = 0;
    for (; at < min_u64(problems->size, MOST_PROBLEM_BYTES); at += strlen(lines + at) + 1)
        diagnostic_sink.line(lines + at);
    problems->size = at;
}

static bool show(const struct top *top, const struct buffer *processes)
{
    struct winsize screen = {0};
    if (!top->output)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen);
    struct top_layout layout = {top->rows, screen.ws_col ?: USUAL_COLUMNS,
                                top->is_once || !screen.ws_row ? SIZE_MAX : screen.ws_row - 1U};
    if (top->output)
        return write_file(top, processes, layout);
    fputs(top->is_once ? "" : HOME_AND_CLEAR, stdout);
    top->print(stdout, processes, layout);
    if (diagnostic_sink.kept)
        tell_again(diagnostic_sink.kept);
    return fflush(stdout) == 0;
}

static struct top parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"once", no_argument, NULL, '1'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"prometheus", no_argument, NULL, 'p'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"interval", required_argument, NULL, 'i'},
                                          {"top", required_argument, NULL, 'n'},
                                          HELP_OPTION,
                                          {0}};
    struct top top = {top_print_text, NS_PER_SECOND, .is_once = !isatty(STDOUT_FILENO)};
    for (int option; (option = cli_next_option(argc, argv, ":ho:", known)) != -1;) {
        if (option == 'i')
            top.interval_ns = max_u64(cli_duration("--interval", optarg), SHORTEST_INTERVAL_NS);
        else if (option == 'n')
            top.rows = cli_rows(optarg);
        else if (option == 'o')
            top.output = optarg;
        else if (option != '1' && top.print != top_print_text)
            cli_usage_error("give only one of --json and --prometheus");
        else if (option != '1')
            top.print = option == 'j' ? top_print_json : top_print_metrics;
        top.is_once |= option != 'i' && option != 'n';
    }
    top.pids = argv + optind;
    for (char **pid = top.pids; *pid; pid++)
        if (!is_pid(*pid))
            cli_usage_error("%s is not a process id: `cutrace top` lists them", *pid);
    top.rows = top.rows ?: (top.print == top_print_text ? SCREEN_ROWS : FILE_ROWS);
    return top;
}

static int run(int argc, char **argv)
{
    struct top top = parse_options(argc, argv);
    struct buffer processes = {0}, problems = {0};
    diagnostic_sink.kept = !top.is_once && isatty(STDERR_FILENO) ? &problems : NULL;
    bool is_well = refresh(&top, &processes) && (top.is_once || show(&top, &processes));
    for (bool goes_on = is_well; goes_on;) {
        if (processes.size || !top.is_once)
            nanosleep(&(struct timespec){(time_t)(top.interval_ns / NS_PER_SECOND),
                                         (long)(top.interval_ns % NS_PER_SECOND)},
                      NULL);
        bool have_ended = !refresh(&top, &processes) && !processes.size;
        is_well = show(&top, &processes);
        goes_on = is_well && !top.is_once && !have_ended;
    }
    free_watched(&processes);
    diagnostic_sink.kept = NULL;
    buffer_free(&problems);
    return is_well ? EXIT_OK : EXIT_FAILED;
}

const struct verb top_verb = {
    "top",
    "watch your traced processes on this machine",
    "usage: cutrace top [OPTIONS] [PID...]\n"
    "\n"
    "Shows each of your traced processes: its rates of calls and launches, how busy it keeps its\n"
    "devices, its costliest kernels, its memory and what grows, its calls in flight, and drops.\n"
    "On a terminal it refreshes until Ctrl-C. Rates are over one interval.\n"
    "With process ids, it shows only those and their descendants, until they have ended.\n"
    "\n"
    "  --once              print once\n"
    "  --json              print once, as one JSON object\n"
    "  --prometheus        print once, in Prometheus's text format\n"
    "  -o, --output FILE   replace this file in one step, as a textfile collector needs\n"
    "  --interval TIME     between readings (1s)\n"
    "  --top N             kernels and stacks for each process (3, or 10 for a program; 0 for "
    "all)\n"
    "\n"
    "Example:\n"
    "  cutrace top --prometheus -o /var/lib/node_exporter/cutrace.prom\n",
    run,
};
