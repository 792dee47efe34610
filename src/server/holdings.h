// Live memory over time, by device and owner, and who holds it. Start with all zeros.
#pragma once

#include "analysis/memory/leaks.h"
#include "server/writing.h"

struct holdings {
    struct buffer sites;
    struct buffer levels; // What is followed for its highs: an owner's bytes, or all on a device.
    struct map level_positions;
    struct buffer devices; // Their ordinals.
    bool has_tensors;
    uint64_t last_change_ns;
};

// The times count from the process's first call. A fall wraps around.
void holdings_take_change(struct holdings *memory, struct cells *cells, const struct leaks *leaks,
                          uint64_t time_ns, uint64_t made_ns, uint32_t site, uint64_t change);
void holdings_name(struct holdings *memory, struct names *names, const struct leaks *leaks);
void holdings_print_window(struct json *json, const struct holdings *memory,
                           const struct cells *cells, const struct window *window);
void holdings_free(struct holdings *memory);

// leak_lists.c. What was never freed, what grows, and the errors.
void leaks_name(struct names *names, const struct leaks *leaks);
