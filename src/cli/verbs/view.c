#include "server/view.h"

#include "cli/cli.h"
#include "output/file.h"
#include "output/report/diff.h"
#include "reader/inputs.h"

#include <stdlib.h>

struct options {
    const char *html;
    char *base;
    uint16_t port;
    bool opens_browser, with_source;
};

static struct options parse_options(struct view *view, int argc, char **argv)
{
    static const struct option known[] = {{"html", required_argument, NULL, 'H'},
                                          {"diff", required_argument, NULL, 'd'},
                                          {"port", required_argument, NULL, 'p'},
                                          {"perfetto", required_argument, NULL, 'P'},
                                          {"source-dir", required_argument, NULL, 'S'},
                                          {"with-source", no_argument, NULL, 's'},
                                          {"no-open", no_argument, NULL, 'n'},
                                          HELP_OPTION,
                                          {0}};
    struct options options = {.opens_browser = true};
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        options.html = option == 'H' ? optarg : options.html;
        options.base = option == 'd' ? optarg : options.base;
        options.opens_browser &= option != 'n';
        view->perfetto = option == 'P' ? optarg : view->perfetto;
        options.with_source |= option == 's';
        if (option == 'S' && !inputs_is_folder(optarg))
            cli_usage_error("--source-dir needs a folder, and %s is none", optarg);
        if (option == 'S')
            *MUST_PUSH(&view->sources.folders, const char *) = optarg;
        if (option == 'p')
            options.port = (uint16_t)cli_number("--port", optarg, UINT16_MAX);
    }
    if (view->perfetto && strncmp(view->perfetto, "http://", strlen("http://")) != 0 &&
        strncmp(view->perfetto, "https://", strlen("https://")) != 0)
        cli_usage_error("--perfetto must start with http:// or https://");
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
    for (int i = optind; i < argc && !options.html; i++)
        if (strcmp(argv[i], "-") == 0)
            cli_usage_error("standard input needs --html, since windows are cut from the file");
    return options;
}

static int compare_with(struct view *view, char *path)
{
    int status = view_read(view->base, &path, 1);
    if (view_process_count(view->base) && view_process_count(view)) {
        struct comparison comparison;
        compare_runs(
            &comparison,
            (const struct summary[]){view->base->summarizer.summary, view->summarizer.summary},
            DEFAULT_THRESHOLD, DEFAULT_GATES);
        size_t size;
        FILE *json = must_have(open_memstream(&view->comparison, &size));
        diff_print_json(json, &comparison);
        must_have(fclose(json) == 0 ? view : NULL);
        buffer_free(&comparison.differences);
    }
    view_sort(view->base);
    return status;
}

static int run(int argc, char **argv)
{
    struct view base = {0}, view = {.base = &base};
    struct options options = parse_options(&view, argc, argv);
    if (!view_page().size) {
        diagnostic("this build has no viewer, which needs Node.js and npm: install them, and run "
                   "make again");
        return EXIT_FAILED;
    }
    FILE *file = options.html ? output_create(options.html) : NULL;
    if (options.html && !file)
        return EXIT_FAILED;
    // The page shows what the terminal does.
    diagnostic_sink.kept = &view.problems;
    int status = view_read(&view, argv + optind, argc - optind);
    status |= options.base ? compare_with(&view, options.base) : EXIT_OK;
    view_sort(&view);
    diagnostic_sink.kept = NULL;
    inputs_are_read_again = true;
    if (file) {
        bool has_all = view_process_count(&view) && (!options.base || view.comparison);
        if (has_all)
            view_write_html(file, &view, options.with_source);
        status |= output_finish(file, options.html, has_all) ? EXIT_OK : EXIT_FAILED;
    } else {
        status |= view_serve(&view, options.port, options.opens_browser);
    }
    view_free(&view);
    view_free(&base);
    return status;
}

const struct verb view_verb = {
    "view",
    "see a whole run in a browser, and hand a window to Perfetto",
    "usage: cutrace view [OPTIONS] TRACE...\n"
    "\n"
    "Serves a page on this machine's loopback, and prints its address, which holds a secret.\n"
    "\n"
    "  --html FILE           write one self-contained file instead\n"
    "  --with-source         put your source files into that file\n"
    "  --source-dir FOLDER   look for source files here first\n"
    "  --diff TRACE          an earlier run to compare with\n"
    "  --port N              for an SSH tunnel (any free one)\n"
    "  --perfetto URL        the Perfetto UI to hand windows to (https://ui.perfetto.dev)\n"
    "  --no-open             do not start a browser\n"
    "\n"
    "Example:\n"
    "  cutrace view --html report.html traces/\n",
    run,
};
