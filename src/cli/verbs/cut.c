#include "rewrite/cut_runs.h"

#include "cli/cli.h"

#include "output/file.h"

#include <stdlib.h>

static const char *parse_options(struct cut_request *request, int argc, char **argv)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"from", required_argument, NULL, 'f'},
                                          {"to", required_argument, NULL, 't'},
                                          {"range", required_argument, NULL, 'r'},
                                          {"nth", required_argument, NULL, 'n'},
                                          {"compress", required_argument, NULL, 'c'},
                                          HELP_OPTION,
                                          {0}};
    const char *output = NULL;
    bool has_times = false;
    for (int option; (option = cli_next_option(argc, argv, ":ho:", known)) != -1;) {
        has_times |= option == 'f' || option == 't';
        output = option == 'o' ? optarg : output;
        request->range = option == 'r' ? optarg : request->range;
        if (option == 'f' || option == 't')
            *(option == 'f' ? &request->from_ns : &request->to_ns) =
                cli_duration(option == 'f' ? "--from" : "--to", optarg);
        else if (option == 'n' && !(request->nth = cli_number("--nth", optarg, UINT32_MAX)))
            cli_usage_error("--nth counts from 1");
        else if (option == 'c')
            request->compression = cli_compression(optarg);
    }
    if (has_times == (request->range != NULL) || (request->nth && has_times))
        cli_usage_error("give --from and --to, or else --range");
    if (request->from_ns >= request->to_ns)
        cli_usage_error("--to must be later than --from");
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
    for (int i = optind; i < argc; i++)
        if (strcmp(argv[i], "-") == 0 && (request->range || !output))
            cli_usage_error("standard input needs -o, and cannot be read twice for --range");
    request->nth = request->nth ?: 1;
    return output;
}

static int run(int argc, char **argv)
{
    struct cut_request request = {.to_ns = UINT64_MAX};
    const char *output = parse_options(&request, argc, argv);
    char *path =
        output ? must_format("%s", output) : output_name_beside(argv[optind], ".cut.pftrace");
    struct buffer inputs = {0};
    int status = inputs_list(argv + optind, argc - optind, &inputs) ? EXIT_OK : EXIT_FAILED;
    inputs_start_progress(&inputs, request.range ? 2 : 1);
    FILE *file = output_create(path);
    uint64_t slices = 0;
    status |= file ? cut_listed(file, BUFFER_ITEMS(&inputs, struct input),
                                BUFFER_COUNT(&inputs, struct input), &request, &slices)
                   : EXIT_FAILED;
    inputs_free(&inputs);
    if (!slices && status == EXIT_OK)
        diagnostic("nothing happened in that window: `cutrace report` says how long the trace is");
    if (file && !output_finish(file, path, slices > 0))
        status = EXIT_FAILED;
    free(path);
    return status;
}

const struct verb cut_verb = {
    "cut",
    "write a time window or an NVTX range as a small trace",
    "usage: cutrace cut [OPTIONS] TRACE...\n"
    "\n"
    "Writes all that overlaps a window as a whole trace, with the memory that was live in it.\n"
    "Times count from each run's first call. To cut ranks at one moment, merge them first.\n"
    "\n"
    "  --from TIME, --to TIME        such as 90s or 2.5m (the start; the end)\n"
    "  --range NAME                  an NVTX range instead; * matches anything\n"
    "  --nth N                       which of the ranges with that name (1)\n"
    "  -o, --output FILE             the result (NAME.cut.pftrace), or - for standard output\n"
    "  --compress zstd|deflate|none  deflate opens in every Perfetto\n"
    "\n"
    "Example:\n"
    "  cutrace cut --range step --nth 500 -o step.pftrace run.pftrace\n",
    run,
};
