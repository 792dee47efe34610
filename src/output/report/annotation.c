// A source file, with the time of each line beside it.
#include "output/report/places.h"
#include "output/table.h"
#include "output/terminal.h"
#include "output/text.h"

#include <inttypes.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void print_source(FILE *out, char *text)
{
    size_t length = strlen(text);
    while (length && strchr("\r\n", text[length - 1]))
        text[--length] = '\0';
    for (char *rest = text, *part; (part = strsep(&rest, "\t"));) {
        print_plain(out, part);
        fputs(rest ? "    " : "\n", out);
    }
}

static struct short_text time_or_blank(uint64_t ns)
{
    return ns ? format_duration(ns) : (struct short_text){""};
}

void annotation_print(FILE *out, FILE *source, const char *path, const struct hotspots *table)
{
    struct map rows = {0};
    uint64_t last_line = 0, number = 0;
    BUFFER_FOR_EACH(const struct hotspot, row, &table->rows) {
        if (strcmp(row->name, path) != 0)
            continue;
        must_put(&rows, row->caller.line, (uintptr_t)&row->sums);
        last_line = max_u64(last_line, row->caller.line);
    }
    print_wrapped(out, "", "%s: each line's time includes all that it calls.", path);
    print_heading(out, "    Device  Share   Backward       Idle   Line");
    char *text = NULL;
    for (size_t room = 0; getline(&text, &room, source) > 0;) {
        const struct hotspot_sums *sums =
            as_pointer(map_get(&rows, ++number)) ?: &(struct hotspot_sums){0};
        fprintf(out, "%10s %6s %10s %10s %6" PRIu64 "  ", time_or_blank(sums->ns).text,
                sums->ns ? format_percent(sums->ns, table->total_ns).text : "",
                time_or_blank(sums->backward_ns).text, time_or_blank(sums->idle_ns).text, number);
        print_source(out, number == 1 ? (char *)after_prefix(text, BYTE_ORDER_MARK) ?: text : text);
    }
    if (last_line > number)
        print_wrapped(out, "",
                      "The trace has time at line %" PRIu64 ", so this file has changed since.",
                      last_line);
    free(text);
    map_free(&rows);
}
