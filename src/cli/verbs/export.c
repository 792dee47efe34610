#include "output/export/export.h"

#include "base/os/files.h"
#include "cli/cli.h"
#include "output/file.h"
#include "reader/inputs.h"

#include <stdlib.h>

#define FORMAT_NAMES "sqlite, csv, jsonl, chrome, folded or pprof"

static const struct export_format *find_format(const char *name, const char *output)
{
    static const struct export_format *const formats[] = {
        &sqlite_format, &csv_format, &jsonl_format, &chrome_format, &folded_format, &pprof_format};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (name ? strcasecmp(name, formats[i]->name) == 0
                 : output && text_ends_with(output, formats[i]->extension))
            return formats[i];
    if (name)
        cli_usage_error("--format cannot be %s: use " FORMAT_NAMES, name);
    cli_usage_error("give --format: " FORMAT_NAMES);
}

static int write_all(struct export *export, char **paths, int count)
{
    const struct export_format *format = export->format;
    inputs_are_printed_at_once = export->file == stdout;
    export_add_passes(export);
    int status = !format->start || format->start(export)
                     ? analysis_read(&export->analysis, paths, count)
                     : EXIT_FAILED;
    bool is_whole = !format->finish || format->finish(export);
    analysis_free(&export->analysis);
    buffer_free(&export->line);
    buffer_free(&export->args);
    return output_finish(export->file, export->path,
                         is_whole && (export->processes || status == EXIT_OK))
               ? status
               : EXIT_FAILED;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"format", required_argument, NULL, 'f'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"weight", required_argument, NULL, 'w'},
                                          HELP_OPTION,
                                          {0}};
    struct export export = {0};
    const char *name = NULL, *output = NULL;
    for (int option; (option = cli_next_option(argc, argv, ":ho:", known)) != -1;)
        *(option == 'f' ? &name : (option == 'o' ? &output : &export.weight)) = optarg;
    const struct export_format *format = export.format = find_format(name, output);
    if (export.weight && (format->row || !export_knows_weight(export.weight)))
        cli_usage_error("--weight is for folded and pprof, and is device, host, calls or memory");
    if (format == &sqlite_format && output && strcmp(output, "-") == 0)
        cli_usage_error("an SQLite database needs a file");
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
    if (!output && strcmp(argv[optind], "-") == 0)
        cli_usage_error("give a file to write with -o");
    char *path =
        output ? must_format("%s", output) : output_name_beside(argv[optind], format->extension);
    export.path = path;
    export.file = output_create(path);
    int status = export.file ? write_all(&export, argv + optind, argc - optind) : EXIT_FAILED;
    free(path);
    return status;
}

const struct verb export_verb = {
    "export",
    "write a trace as SQLite, CSV, JSON, or a profile",
    "usage: cutrace export --format FORMAT [OPTIONS] TRACE...\n"
    "\n"
    "Writes any number of traces as one file. It never overwrites one.\n"
    "\n"
    "  --format sqlite|csv|jsonl   a row for each call, device operation, callback and range\n"
    "  --format chrome             the same, in Chrome's JSON trace format\n"
    "  --format folded|pprof       time and memory by stack\n"
    "  --weight WHAT               for those two: device, host, calls or memory\n"
    "  -o, --output FILE           the result (beside the trace), or - for standard output\n"
    "\n"
    "Example:\n"
    "  cutrace export --format sqlite -o run.sqlite run.pftrace\n",
    run,
};
