#include "analysis/model/totals.h"
#include "cli/cli.h"
#include "output/call_format.h"
#include "output/line_sorter.h"
#include "output/stack_format.h"
#include "output/text.h"
#include "reader/inputs.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    STACK_INDENT = 14
};

struct dump {
    struct buffer names;   // Patterns, each with its terminator.
    struct buffer threads; // The same.
    bool lists_timeline;
    bool failed_only;
    uint64_t min_duration_ns;
    bool as_json;
    bool shows_stacks;

    struct stacks stacks;
    struct line_sorter sorter;
    struct totals unlisted; // Folded and dropped calls.
    uint64_t origin_ns;
    uint64_t unstored;
    uint64_t lines_printed;
    bool has_several_inputs;
};

static void add_patterns(struct buffer *patterns, const char *flag, const char *list)
{
    for (const char *at = list;; at++) {
        at += strspn(at, " ");
        size_t span = strcspn(at, ",");
        size_t length = span;
        while (length > 0 && at[length - 1] == ' ')
            length--;
        if (length == 0)
            cli_usage_error("%s cannot be \"%s\": give a pattern, or several with commas between",
                            flag, list);
        buffer_append(patterns, at, length);
        buffer_append(patterns, "", 1);
        at += span;
        if (!*at)
            return;
    }
}

static bool matches(const struct buffer *patterns, const char *text)
{
    const char *start = (const char *)patterns->data;
    for (size_t at = 0; at < patterns->size; at += strlen(start + at) + 1)
        if (fnmatch(start + at, text, FNM_CASEFOLD) == 0)
            return true;
    return patterns->size == 0;
}

static bool matches_tid(const struct dump *dump, uint64_t tid)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, tid);
    return matches(&dump->threads, digits);
}

static bool matches_symbol(const struct dump *dump, struct call_reader *reader, struct item call)
{
    struct trace_arg first;
    return item_next_arg(reader, &call, &first) && first.type == ARG_LABEL &&
           strcmp(first.key, KEY_SYMBOL) == 0 && matches(&dump->names, first.text);
}

static bool is_wanted(const struct dump *dump, struct call_reader *reader, const struct item *call,
                      const struct outcome *outcome)
{
    bool is_listed =
        call->kind == ITEM_CALL || (dump->lists_timeline && call->kind != ITEM_RANGE_BEGINS);
    return is_listed && call->duration_ns >= dump->min_duration_ns &&
           (outcome->is_error || !dump->failed_only) &&
           (matches(&dump->threads, call->track->name) ||
            matches_tid(dump, (uint64_t)call->track->tid)) &&
           (matches(&dump->names, call->name) || matches_symbol(dump, reader, *call));
}

// These have no duration and a drop has no thread, so only some filters can apply.
static void count_unlisted(struct dump *dump, const struct item *note,
                           const struct outcome *outcome)
{
    uint64_t count = dump->failed_only ? outcome->errors : outcome->count;
    if (!note_counts_calls(note) || count == 0 || !matches(&dump->names, outcome->call))
        return;
    const char *reason = strcmp(note->name, NOTE_DROPPED) == 0 ? "dropped" : "unrecorded";
    struct total *row = totals_row(&dump->unlisted, outcome->call,
                                   strcmp(note->name, NOTE_FOLDED) == 0 ? "folded" : reason);
    if (!row)
        out_of_memory();
    row->count += count;
}

static void print_lines(struct dump *dump, bool drain)
{
    for (char *line; (line = line_sorter_take(&dump->sorter, drain)); free(line)) {
        if (dump->as_json)
            printf("%s\n%s", dump->lines_printed ? "," : "{\"calls\": [", line);
        else
            puts(line);
        dump->lines_printed++;
    }
}

static void add_stack(struct dump *dump, struct buffer *line, uint64_t id)
{
    const struct stack *stack = stacks_resolve(&dump->stacks, id);
    if (dump->as_json) {
        line->size -= strlen("}");
        append_word(line, ", \"stack\": ");
        format_stack_json(line, stack);
        append_word(line, "}");
    } else {
        append_word(line, "\n");
        format_stack_text(line, stack, STACK_INDENT, true);
        line->size -= strlen("\n");
    }
}

static void dump_trace(struct call_reader *reader, const char *path, void *context)
{
    struct dump *dump = context;
    struct buffer line = {0};

    for (struct item item; !ferror(stdout) && call_reader_next(reader, &item);) {
        if (item.kind == ITEM_LEDGER) {
            if (dump->shows_stacks && !stacks_define(&dump->stacks, item.begin_fields))
                packet_reader_fail(&reader->events.packets, "has more stacks than fit in memory");
            continue;
        }
        struct outcome outcome = item_outcome(reader, &item);
        if (item_starts_process(&item)) {
            print_lines(dump, true);
            stacks_end_process(&dump->stacks);
            dump->origin_ns = item.start_ns;
            if (dump->has_several_inputs && !dump->as_json) {
                printf("# process %d, in ", item.track->pid);
                print_plain(stdout, path);
                putchar('\n');
            }
        } else if (item.kind == ITEM_NOTE) {
            count_unlisted(dump, &item, &outcome);
        } else if (is_wanted(dump, reader, &item, &outcome)) {
            line.size = 0;
            if (dump->as_json)
                format_call_json(&line, reader, &item, &outcome);
            else
                format_call_text(&line, reader, &item, &outcome, dump->origin_ns);
            if (dump->shows_stacks && outcome.stack_id)
                add_stack(dump, &line, outcome.stack_id);
            if (line.failed)
                out_of_memory();
            line_sorter_add(&dump->sorter, item.start_ns, &line);
            print_lines(dump, false);
        }
    }
    print_lines(dump, true);
    dump->unstored += reader->events.packets.unstored_calls;
    buffer_free(&line);
}

static void print_unlisted_json(const struct dump *dump)
{
    printf("%s\n], \"unlisted\": [", dump->lines_printed ? "" : "{\"calls\": [");
    for (size_t i = 0; i < totals_count(&dump->unlisted); i++) {
        const struct total *row = totals_at(&dump->unlisted, i);
        printf("%s\n{\"name\": ", i ? "," : "");
        print_json(stdout, row->name);
        printf(", \"reason\": \"%s\", \"count\": %" PRIu64 "}", row->detail, row->count);
    }
    printf("\n], \"unstored\": %" PRIu64 "}\n", dump->unstored);
}

// On stderr, so that each line of the output is one call.
static void print_unlisted_text(const struct dump *dump)
{
    for (size_t i = 0; i < totals_count(&dump->unlisted); i++) {
        const struct total *row = totals_at(&dump->unlisted, i);
        diagnostic("not listed: %s %s calls of %s, from all threads", format_count(row->count).text,
                   row->detail, row->name);
    }
}

static void parse_options(struct dump *dump, int argc, char **argv)
{
    static const struct option known[] = {{"name", required_argument, NULL, 'n'},
                                          {"thread", required_argument, NULL, 't'},
                                          {"failed", no_argument, NULL, 'f'},
                                          {"min-duration", required_argument, NULL, 'd'},
                                          {"timeline", no_argument, NULL, 'l'},
                                          {"stacks", no_argument, NULL, 's'},
                                          {"debug-dir", required_argument, NULL, 'D'},
                                          {"json", no_argument, NULL, 'j'},
                                          HELP_OPTION,
                                          {0}};
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        if (option == 'n')
            add_patterns(&dump->names, "--name", optarg);
        else if (option == 't')
            add_patterns(&dump->threads, "--thread", optarg);
        else if (option == 'f')
            dump->failed_only = true;
        else if (option == 'l')
            dump->lists_timeline = true;
        else if (option == 'j')
            dump->as_json = true;
        else if (option == 's')
            dump->shows_stacks = true;
        else if (option == 'D')
            add_debug_folder(&dump->stacks.lines.folders, optarg);
        else
            dump->min_duration_ns = cli_duration("--min-duration", optarg);
    }
    if (optind == argc)
        cli_usage_error("give a trace, or a folder of traces");
}

static int run(int argc, char **argv)
{
    inputs_are_printed_at_once = true;
    struct dump dump = {0};
    parse_options(&dump, argc, argv);
    dump.has_several_inputs = argc - optind > 1 || inputs_is_folder(argv[optind]);
    int status = inputs_visit(argv + optind, argc - optind, dump_trace, &dump);
    totals_sort(&dump.unlisted);
    if (!dump.as_json)
        print_unlisted_text(&dump);
    else if (status == EXIT_OK || dump.lines_printed)
        print_unlisted_json(&dump);
    stacks_explain_missing_lines(&dump.stacks);
    stacks_free(&dump.stacks);
    totals_free(&dump.unlisted);
    buffer_free(&dump.names);
    buffer_free(&dump.threads);
    return status;
}

const struct verb dump_verb = {
    "dump",
    "print one line for each call",
    "usage: cutrace dump [OPTIONS] TRACE...\n"
    "\n"
    "Prints one line for each call: seconds since the first, thread, arguments, result, duration.\n"
    "A TRACE is a file (gzipped or not), a folder, or - for standard input.\n"
    "\n"
    "  --name PATTERNS      calls or exact symbols, such as 'cuMem*,cuLaunchKernel'\n"
    "  --thread PATTERNS    thread ids or names\n"
    "  --failed             only calls that returned an error\n"
    "  --min-duration TIME  only calls that took this long, such as 250us or 2s\n"
    "  --timeline           device work, callbacks and NVTX ranges too\n"
    "  --stacks             the stack of each call that has one\n"
    "  --debug-dir FOLDER   look for binaries and debug files here too\n"
    "  --json               one JSON object, with a call on each line\n"
    "\n"
    "Example:\n"
    "  cutrace dump --name 'cuMem*' --min-duration 1ms run.pftrace\n",
    run,
};
