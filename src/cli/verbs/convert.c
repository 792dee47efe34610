#include "base/settings/output_path.h"
#include "cli/cli.h"
#include "output/file.h"
#include "reader/inputs.h"
#include "rewrite/rewriter.h"

#include <stdlib.h>

static void keep(void *rewriter, struct event_reader *reader, struct bytes packet,
                 const struct trace_event *event)
{
    (void)reader;
    if (event->time_ns && event->fields.size)
        rewriter_saw_time(rewriter, event->time_ns);
    rewriter_put(rewriter, packet);
}

static void copy_file(struct item_reader *reader, const char *path, void *rewriter)
{
    (void)path;
    rewriter_copy(rewriter, &reader->events, &(struct packet_filter){rewriter, .take = keep});
}

static int convert(char *input, const char *output, enum compression compression)
{
    struct rewriter rewriter = {output_create(output), .compression = compression};
    if (!rewriter.file)
        return EXIT_FAILED;
    int status = inputs_visit(&input, 1, copy_file, &rewriter);
    if (!rewriter_finish(&rewriter))
        out_of_memory();
    if (status != EXIT_OK && rewriter.has_started)
        diagnostic("the copy has what came before the damage");
    return output_finish(rewriter.file, output, rewriter.has_started) ? status : EXIT_FAILED;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"compress", required_argument, NULL, 'c'},
                                          HELP_OPTION,
                                          {0}};
    enum compression compression = COMPRESSION_DEFLATE;
    const char *output = NULL;
    for (int option; (option = cli_next_option(argc, argv, ":ho:", known)) != -1;) {
        if (option == 'o')
            output = optarg;
        else
            compression = cli_compression(optarg);
    }
    if (argc - optind != 1 || inputs_is_folder(argv[optind]))
        cli_usage_error("give one trace file");
    if (output ? strcmp(output, "-") == 0 : strcmp(argv[optind], "-") == 0)
        cli_usage_error("give a file to write with -o");
    char *ending =
        must_format(".%s" TRACE_EXTENSION, setting_keyword("compress", (int)compression).text);
    char *path = output ? must_format("%s", output) : output_name_beside(argv[optind], ending);
    free(ending);
    int status = convert(argv[optind], path, compression);
    free(path);
    return status;
}

const struct verb convert_verb = {
    "convert",
    "recompress a trace, for Perfetto before v58",
    "usage: cutrace convert [OPTIONS] TRACE\n"
    "\n"
    "Writes a copy of a trace with another compression. It never overwrites a file.\n"
    "\n"
    "  -o, --output FILE             the copy (NAME.deflate.pftrace for NAME.pftrace)\n"
    "  --compress deflate|zstd|none  deflate, the default, opens in every Perfetto\n"
    "\n"
    "Example:\n"
    "  cutrace convert run.pftrace -o old-perfetto.pftrace\n",
    run,
};
