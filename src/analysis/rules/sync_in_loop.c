// A wait empties the device's queue. Its cost is the idle time until the host has refilled that.
#include "analysis/rules/rule.h"

enum {
    LAUNCHES_TO_REFILL = 4
};

struct state {
    struct suspect wait;
    unsigned launches_left;
    bool follows_read_back, follows_pageable, is_for_read_back;
    uint64_t read_backs;
};

static void watch(void *memory, const struct scene *scene, struct suspects *suspects)
{
    struct state *state = memory;
    const struct happening *call = scene->now;
    bool is_work = role_is_among(call->role, WORK_ROLES);
    if (is_work && state->launches_left) {
        bool is_first = state->launches_left-- == LAUNCHES_TO_REFILL;
        state->read_backs += is_first && state->is_for_read_back;
        blame(suspects, state->wait,
              (struct blame){scene->gap.ns[CAUSE_BLOCKING] + scene->gap.ns[CAUSE_LAUNCHING],
                             .count = is_first});
    }
    if (is_work) {
        state->follows_read_back = (call->flags & GOES_TO_HOST) && call->bytes < SMALL_COPY_BYTES;
        state->follows_pageable = is_pageable_transfer(scene);
    }
    bool blocks = !is_work || ((call->flags & GOES_TO_HOST) && !(call->flags & IS_ASYNCHRONOUS));
    if (state->follows_pageable) {
        state->launches_left = 0;
    } else if (blocks) {
        state->wait = suspect_in(scene);
        state->launches_left = LAUNCHES_TO_REFILL;
        state->is_for_read_back = state->follows_read_back;
    }
}

static void explain(const struct verdict *verdict, struct buffer *text)
{
    const struct state *state = verdict->state;
    explain_count(verdict, "waits", text);
    buffer_printf(text, ", mostly in %.60s, each left the GPU idle for %s.", verdict->subject,
                  mean_cost(verdict).text);
    if (state->read_backs)
        buffer_printf(text, " %s of them read a small value back, as .item() does.",
                      format_count(state->read_backs).text);
}

const struct rule sync_in_loop_rule = {
    "sync_in_loop",
    "A loop keeps waiting for the GPU",
    "Keep the values on the device, and read them back once, after the loop. In PyTorch, look for "
    ".item(), .cpu(), print, and `if` on a tensor.",
    "all",
    WORK_ROLES | SYNC_ROLES,
    sizeof(struct state),
    watch,
    .explain = explain,
    .least_count = 20,
    .least_share = USUAL_SHARE,
};
