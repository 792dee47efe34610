#include "output/clock_format.h"

#include "base/settings/ranks.h"
#include "base/units.h"
#include "output/json.h"
#include "output/terminal.h"

void print_clocks_text(FILE *out, const struct clocks *clocks)
{
    const struct process_clock *all = BUFFER_ITEMS(&clocks->processes, struct process_clock);
    size_t count = BUFFER_COUNT(&clocks->processes, struct process_clock);
    print_wrapped(out, "", "%zu %s on the clock of %s.", count,
                  count == 1 ? "process is" : "processes are", all[clocks->reference].facts.host);
    for (const struct process_clock *process = all; process < all + count; process++) {
        const struct process_clock *first = all;
        while (!are_on_one_clock(&first->facts, &process->facts))
            first++;
        if (first != process)
            continue;
        const char *host = process->facts.host;
        if (process->alignment == ALIGNED_EXACTLY)
            print_wrapped(out, "  ", "%s: its processes share that clock, so they do not differ.",
                          host);
        else if (process->alignment == ALIGNED_BY_COLLECTIVES)
            print_wrapped(out, "  ",
                          "%s: within %s, as bounded by the first NCCL collectives that both "
                          "timed. It may drift after them.",
                          host, format_duration(process->error_ns).text);
        else if (process->alignment == ALIGNED_BY_WALL_CLOCK)
            print_wrapped(out, "  ",
                          "%s: by its real-time clock. It is off by as much as that is, which the "
                          "traces cannot show: ask `chronyc tracking` there.",
                          host);
        else
            print_wrapped(out, "  ",
                          "%s: by its first call, since its trace has no real time. It may be off "
                          "by any amount.",
                          host);
    }
}

void print_clocks_json(FILE *out, const struct clocks *clocks)
{
    struct json *json = &(struct json){.file = out};
    static const char *const methods[] = {"same_clock", "collectives", "wall_clock", "first_call"};
    json_object(json, NULL);
    json_rows(json, "processes");
    BUFFER_FOR_EACH(const struct process_clock, process, &clocks->processes) {
        json_object(json, NULL);
        json_signed(json, "shift_ns", process->shift_ns);
        json_number(json, "pid", process->facts.pid);
        json_number_if(json, "rank", (uint64_t)process->facts.rank, process->facts.rank != NO_RANK);
        json_text_if_any(json, "host", process->facts.host);
        json_text_if_any(json, "method", methods[process->alignment]);
        json_number_if(json, "error_ns", process->error_ns,
                       process->alignment <= ALIGNED_BY_COLLECTIVES);
        json_end(json);
    }
    json_end(json);
    json_end(json);
}
