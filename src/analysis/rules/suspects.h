// Lost time, by the stack and the range of the call that is blamed for it. Start with all zeros.
#pragma once

#include "analysis/model/host.h"
#include "analysis/model/totals.h"
#include "analysis/stacks/stacks.h"
#include "base/units.h"

struct suspect {
    const char *subject, *detail; // They must outlive the suspects.
    uint32_t stack;
    uint32_t range; // A row plus one, or zero.
};

struct blame {
    uint64_t cost_ns, count, bytes;
};

struct suspects {
    struct buffer all;
    struct map positions, repeats;
    struct blame total;
};

void blame(struct suspects *suspects, struct suspect suspect, struct blame amount);
// The same, but only once this key has come a few times: starting up does many things once.
void blame_if_repeated(struct suspects *suspects, uint64_t key, struct suspect suspect,
                       struct blame amount);
void suspects_free(struct suspects *suspects);

enum {
    PLACE_FRAMES = 4
};

// Where in the program something happened. It holds no pointers, so it can be stored.
struct place {
    struct place_frame {
        char function[120], file[256];
        uint64_t line;
    } frames[PLACE_FRAMES]; // The user's own, innermost first. An empty function ends them.
    char range[128];
    char subject[512];
    uint64_t cost_ns, count;
};

void place_set_stack(struct place *place, const struct stack *stack);
bool places_are_equal(const struct place *a, const struct place *b);

struct naming {
    struct stacks *stacks;
    const struct totals *ranges;
};

// The costliest places, by the user's innermost line, or else by range and subject. Returns how
// many.
size_t suspects_places(const struct suspects *suspects, struct naming naming, struct place *places,
                       size_t most);
// The suspect that costs most, by subject. All zeros if there is none.
struct suspect suspects_worst(const struct suspects *suspects);
