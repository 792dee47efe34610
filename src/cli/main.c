#include "api/api.h"
#include "cli/cli.h"
#include "format/schema.h"
#include "output/terminal.h"
#include "output/text.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>

static const struct verb *const verbs[] = {
    &run_verb,    &report_verb, &hotspots_verb, &dump_verb,    &leaks_verb,
    &ranges_verb, &hang_verb,   &diff_verb,     &view_verb,    &top_verb,
    &start_verb,  &stop_verb,   &snapshot_verb, &recover_verb, &cut_verb,
    &merge_verb,  &export_verb, &convert_verb,  &doctor_verb,  &library_verb};
static const struct verb *running;

static void print_diagnostic(const char *line)
{
    fflush(stdout);
    progress_hide();
    fputs("cutrace: ", stderr);
    print_plain(stderr, line);
    fputc('\n', stderr);
}

void cli_usage_error(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    diagnostic("%s (see `cutrace %s%s--help`)", line, running ? running->name : "",
               running ? " " : "");
    exit(EXIT_USAGE);
}

static _Noreturn void print_verb_help(const struct verb *verb)
{
    fputs(verb->help, stdout);
    if (verb == &run_verb)
        print_run_settings();
    exit(EXIT_OK);
}

int cli_next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    opterr = 0;
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option == 'h')
        print_verb_help(running);
    if (option == ':')
        cli_usage_error("%s needs a value", argv[optind - 1]);
    if (option == '?' && optopt > ' ' && optopt < 127 && strncmp(argv[optind - 1], "--", 2) != 0)
        cli_usage_error("-%c is not an option", optopt);
    if (option == '?')
        cli_usage_error("%s is not an option", argv[optind - 1]);
    return option;
}

static void print_help(FILE *out)
{
    fputs("usage: cutrace VERB [OPTIONS]\n\nTraces the CUDA driver calls of any program.\n\n", out);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        fprintf(out, "  %-9s %s\n", verbs[i]->name, verbs[i]->summary);
    fputs("\nEach verb has --help.\n\nExample:\n  cutrace run -- python train.py\n", out);
}

static const struct verb *find_verb(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(verbs[i]->name, name) == 0)
            return verbs[i];
    cli_usage_error("%s is not a verb", name);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        if (argc > 2)
            print_verb_help(find_verb(argv[2]));
        print_help(stdout);
        return EXIT_OK;
    }
    if (strcmp(word, "--version") == 0) {
        printf("cutrace %s (trace format %d, CUDA %s table)\n", CUTRACE_VERSION,
               TRACE_FORMAT_VERSION, format_cuda_version((uint64_t)api_table_version).text);
        return EXIT_OK;
    }
    running = find_verb(word);
    return running->run(argc - 1, argv + 1);
}

struct invocation {
    int argc;
    char **argv;
    int status;
};

static void invoke(void *context)
{
    struct invocation *invocation = context;
    invocation->status = dispatch(invocation->argc, invocation->argv);
}

int main(int argc, char **argv)
{
    // Left to rise, this would have each large calloc() clear pages that are never used.
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    diagnostic_sink =
        (struct diagnostic_sink){print_diagnostic, progress_start, .has_read = progress_add};
    struct invocation invocation = {argc, argv, EXIT_FAILED};
    // Not diagnostic(), which may keep its lines in a frame that was just jumped out of.
    if (!heap_guard(invoke, &invocation))
        print_diagnostic("out of memory");
    progress_hide();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        diagnostic("cannot write the output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return invocation.status;
}
