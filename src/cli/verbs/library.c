#include "cli/child.h"
#include "cli/cli.h"

#include <stdlib.h>

static int run(int argc, char **argv)
{
    static const struct option known[] = {HELP_OPTION, {0}};
    cli_next_option(argc, argv, ":h", known);
    if (optind < argc)
        cli_usage_error("%s is not an option", argv[optind]);
    char *library = child_need_library();
    if (!library)
        return EXIT_FAILED;
    puts(library);
    free(library);
    return EXIT_OK;
}

const struct verb library_verb = {
    "library",
    "print the path of libcutrace.so",
    "usage: cutrace library\n"
    "\n"
    "Prints the library's full path, for a launcher that sets LD_PRELOAD itself.\n"
    "\n"
    "Example:\n"
    "  LD_PRELOAD=$(cutrace library) python train.py\n",
    run,
};
