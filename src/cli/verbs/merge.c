#include "cli/cli.h"
#include "output/clock_format.h"
#include "output/file.h"
#include "reader/inputs.h"
#include "rewrite/clocks.h"
#include "rewrite/shift.h"

#include <stdlib.h>

struct merge {
    struct clocks clocks;
    struct analysis analysis;
    struct shift shift;
};

// Both passes must give a file the same number, even if another has gone in between.
static void number_file(struct merge *merge, const char *path)
{
    merge->clocks.file_number = hash_text(path, strlen(path));
}

static void learn_clocks(struct item_reader *reader, const char *path, void *context)
{
    struct merge *merge = context;
    number_file(merge, path);
    analysis_add_trace(reader, path, &merge->analysis);
}

static void take_packet(void *context, struct event_reader *reader, struct bytes packet,
                        const struct trace_event *event)
{
    struct merge *merge = context;
    merge->shift.process = clocks_process_at(&merge->clocks, &reader->packets);
    merge->shift.by_ns =
        BUFFER_ITEMS(&merge->clocks.processes, struct process_clock)[merge->shift.process].shift_ns;
    shift_packet(&merge->shift, reader, packet, event);
}

static void copy_file(struct item_reader *reader, const char *path, void *context)
{
    struct merge *merge = context;
    number_file(merge, path);
    rewriter_copy(merge->shift.rewriter, &reader->events,
                  &(struct packet_filter){merge, .take = take_packet});
}

static int merge_into(FILE *file, struct merge *merge, const struct buffer *inputs,
                      enum compression compression)
{
    const struct input *all = BUFFER_ITEMS(inputs, struct input);
    size_t count = BUFFER_COUNT(inputs, struct input);
    analysis_add_pass(&merge->analysis, clocks_pass(&merge->clocks));
    int status = inputs_visit_listed(all, count, learn_clocks, merge);
    analysis_finish(&merge->analysis);
    analysis_free(&merge->analysis);
    if (!merge->clocks.processes.size)
        return EXIT_FAILED;
    clocks_align(&merge->clocks);
    struct rewriter rewriter = {file, .compression = compression};
    merge->shift.rewriter = &rewriter;
    inputs_are_read_again = true;
    status |= inputs_visit_listed(all, count, copy_file, merge);
    if (!rewriter_finish(&rewriter))
        out_of_memory();
    shift_free(&merge->shift);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"compress", required_argument, NULL, 'c'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    const char *output = "merged.pftrace";
    enum compression compression = COMPRESSION_ZSTD;
    bool as_json = false;
    for (int option; (option = cli_next_option(argc, argv, ":ho:", known)) != -1;) {
        output = option == 'o' ? optarg : output;
        compression = option == 'c' ? cli_compression(optarg) : compression;
        as_json |= option == 'j';
    }
    for (int i = optind; i < argc; i++)
        if (strcmp(argv[i], "-") == 0)
            cli_usage_error("standard input cannot be merged, since it must be read twice");
    if (optind == argc)
        cli_usage_error("give traces, or a folder of traces");
    struct buffer inputs = {0};
    struct merge merge = {0};
    int status = inputs_list(argv + optind, argc - optind, &inputs) ? EXIT_OK : EXIT_FAILED;
    inputs_start_progress(&inputs, 2);
    FILE *file = output_create(output);
    if (file)
        status |= merge_into(file, &merge, &inputs, compression);
    if (file && output_finish(file, output, merge.clocks.processes.size > 0))
        (as_json ? print_clocks_json : print_clocks_text)(file == stdout ? stderr : stdout,
                                                          &merge.clocks);
    else
        status = EXIT_FAILED;
    clocks_free(&merge.clocks);
    inputs_free(&inputs);
    return status;
}

const struct verb merge_verb = {
    "merge",
    "join the traces of many ranks on one clock",
    "usage: cutrace merge [OPTIONS] TRACE...\n"
    "\n"
    "Writes traces from any number of machines as one, and says how far their clocks may differ.\n"
    "\n"
    "  -o, --output FILE             the result (merged.pftrace)\n"
    "  --compress zstd|deflate|none  deflate opens in every Perfetto\n"
    "  --json                        each process's shift and error, as one JSON object\n"
    "\n"
    "Example:\n"
    "  cutrace merge -o job.pftrace traces/\n",
    run,
};
