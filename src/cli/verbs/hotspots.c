#include "analysis/time/charges.h"
#include "analysis/time/sharing.h"
#include "base/os/files.h"
#include "cli/cli.h"
#include "output/report/places.h"
#include "output/stack_format.h"
#include "output/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

enum {
    DEFAULT_ROWS = 25
};

static const char *const grouping_names[] = {
    [BY_LINE] = "line",    [BY_FUNCTION] = "function", [BY_OPERATOR] = "operator",
    [BY_LAYER] = "layer",  [BY_KERNEL] = "kernel",     [BY_GRAPH] = "graph",
    [BY_SOURCE] = "source"};

struct request {
    enum grouping grouping;
    const char *source;
    size_t rows;
    bool as_json;
    struct analysis analysis;
    struct charges charges;
    struct hotspots table, host;
    struct buffer stays;
    uint64_t shared_ns;
    bool has_processes, has_unknown_torch;
};

static enum grouping parse_grouping(const char *text)
{
    for (enum grouping each = 0; each < BY_SOURCE; each++)
        if (grouping_names[each] && strcasecmp(text, grouping_names[each]) == 0)
            return each;
    cli_usage_error("--by cannot be \"%s\": use line, function, layer, operator, kernel or graph",
                    text);
}

static void parse_options(struct request *request, int argc, char **argv)
{
    static const struct option known[] = {{"by", required_argument, NULL, 'b'},
                                          {"annotate", required_argument, NULL, 'a'},
                                          {"from", required_argument, NULL, 'f'},
                                          {"to", required_argument, NULL, 't'},
                                          {"top", required_argument, NULL, 'n'},
                                          {"debug-dir", required_argument, NULL, 'D'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    struct charges *charges = &request->charges;
    charges->to_ns = UINT64_MAX;
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        request->as_json |= option == 'j';
        request->source = option == 'a' ? optarg : request->source;
        if (option == 'b')
            request->grouping = parse_grouping(optarg);
        else if (option == 'f')
            charges->from_ns = cli_duration("--from", optarg);
        else if (option == 't')
            charges->to_ns = cli_duration("--to", optarg);
        else if (option == 'n')
            request->rows = cli_rows(optarg);
        else if (option == 'D')
            add_debug_folder(&request->analysis.stacks.lines.folders, optarg);
    }
    if (charges->from_ns >= charges->to_ns)
        cli_usage_error("--to must be later than --from");
    if (request->source && request->grouping != BY_LINE)
        cli_usage_error("--annotate shows lines, so leave --by out");
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
}

static void end_process(void *state, struct model *model)
{
    struct request *request = state;
    charges_conclude(&request->charges, model, request->grouping, &request->table);
    charges_conclude(&request->charges, model, BY_DOING, &request->host);
    for (unsigned device = 0; device < MAX_DEVICES; device++)
        if (device_has_work(&model->devices[device]))
            *MUST_PUSH(&request->stays, struct stay) = stay_on_device(model, device);
    request->has_processes = true;
    request->has_unknown_torch |= model->process->has_unknown_torch;
}

static size_t common_ending(const char *a, const char *b)
{
    size_t lengths[] = {strlen(a), strlen(b)}, count = 0;
    while (count < min_u64(lengths[0], lengths[1]) &&
           a[lengths[0] - 1 - count] == b[lengths[1] - 1 - count])
        count++;
    return count;
}

// The trace may come from another machine, so this is its file whose path ends most like the one
// given.
static const char *path_in_trace(const struct request *request)
{
    char *whole = realpath(request->source, NULL);
    const char *given = whole ?: request->source, *best = NULL;
    BUFFER_FOR_EACH(const struct hotspot, row, &request->table.rows)
        if (!best || common_ending(row->name, given) > common_ending(best, given))
            best = row->name;
    free(whole);
    return best;
}

static void print_json(const struct request *request)
{
    struct json *json = &(struct json){.file = stdout};
    json_object(json, NULL);
    json_text(json, "by", grouping_names[request->grouping]);
    json_number(json, "total_ns", request->table.total_ns);
    json_number(json, "unplaced_ns", request->table.rest.ns);
    json_number(json, "shared_ns", request->shared_ns);
    hotspots_print_json(json, "rows", &request->table, request->grouping, true);
    hotspots_print_json(json, "host", &request->host, BY_DOING, true);
    json_end(json);
}

static void print_text(const struct request *request)
{
    const struct hotspots *table = &request->table;
    if (table->rows.size)
        printf("%s of device time.\n", format_long_duration(table->total_ns).text);
    else if (table->rest.count)
        print_wrapped(stdout, "",
                      "No work has a %s. `cutrace hotspots --by kernel` needs no stacks.",
                      grouping_names[request->grouping]);
    else
        puts("No work was launched in that time.");
    hotspots_print_text(stdout, table, request->grouping, request->rows, "--top 0");
    hotspots_print_text(stdout, &request->host, BY_DOING, request->rows / 3 + 1, "--top 0");
    print_sharing(stdout, request->shared_ns);
    if (request->has_unknown_torch)
        print_wrapped(stdout, "", UNKNOWN_TORCH_TEXT);
}

static int print(struct request *request, FILE *source)
{
    request->shared_ns = stays_compare(&request->stays);
    hotspots_finish(&request->table, request->shared_ns);
    hotspots_finish(&request->host, request->shared_ns);
    if (source && !request->table.rows.size) {
        diagnostic(
            "no work and no sample has a line of a file named %s: `cutrace hotspots` lists the "
            "lines that do",
            request->charges.source);
        return EXIT_FAILED;
    }
    if (request->as_json)
        print_json(request);
    else if (source)
        annotation_print(stdout, source, path_in_trace(request), &request->table);
    else
        print_text(request);
    return EXIT_OK;
}

// NULL if it cannot be read, as a folder cannot.
static FILE *open_source(const char *path)
{
    FILE *file = fopen(path, "r");
    if (file && (ungetc(getc(file), file) != EOF || !ferror(file)))
        return file;
    diagnostic("cannot read %s: %s", path, errno_text(errno));
    if (file)
        fclose(file);
    return NULL;
}

static int run(int argc, char **argv)
{
    struct request request = {.rows = DEFAULT_ROWS};
    parse_options(&request, argc, argv);
    FILE *source = request.source ? open_source(request.source) : NULL;
    if (request.source && !source)
        return EXIT_FAILED;
    if (source) {
        request.grouping = BY_SOURCE;
        request.charges.source = basename(request.source);
    }
    analysis_add_pass(&request.analysis, charges_pass(&request.charges));
    analysis_add_pass(&request.analysis, (struct pass){&request, .end = end_process});
    int status = analysis_read(&request.analysis, argv + optind, argc - optind);
    if (request.has_processes)
        status |= print(&request, source);
    if (source)
        fclose(source);
    hotspots_free(&request.table);
    hotspots_free(&request.host);
    buffer_free(&request.stays);
    analysis_free(&request.analysis);
    return status;
}

const struct verb hotspots_verb = {
    "hotspots",
    "show device time by line, function, layer or operator",
    "usage: cutrace hotspots [OPTIONS] TRACE...\n"
    "\n"
    "Charges device time to places in the program, with the time that a device waited for the "
    "host\n"
    "there. Backward work goes to the forward line that caused it.\n"
    "A TRACE is a file (gzipped or not), a folder, or - for standard input.\n"
    "\n"
    "  --by WHAT            line, function, layer, operator, kernel or graph\n"
    "  --annotate FILE      print a source file, with the time beside each line\n"
    "  --from TIME          only work that was launched this long after the start, such as 30s\n"
    "  --to TIME            and before this\n"
    "  --top N              rows to show (0 for all)\n"
    "  --debug-dir FOLDER   look for binaries and debug files here too\n"
    "  --json               everything, as one JSON object\n"
    "\n"
    "Example:\n"
    "  cutrace hotspots --by layer --from 30s run.pftrace\n",
    run,
};
