#include "analysis/time/sharing.h"
#include "../programs/scenario.h"
#include "support/heap.h"

enum {
    TICKS = 40
};

static bool covers(const struct stay *stay, uint64_t gpu, uint64_t tick)
{
    return gpu && stay->gpu == gpu && stay->from_ns <= tick && tick < stay->to_ns;
}

static struct stay counted_tick_by_tick(const struct buffer *stays, const struct stay *stay)
{
    uint64_t others = 0, their_busy_ns = 0, crowded_ticks = 0;
    BUFFER_FOR_EACH(const struct stay, other, stays) {
        uint64_t both = 0;
        for (uint64_t tick = 0; other != stay && tick < TICKS; tick++)
            both |= (uint64_t)(covers(stay, stay->gpu, tick) && covers(other, stay->gpu, tick))
                    << tick;
        others += both != 0;
        their_busy_ns += both ? other->busy_ns : 0;
        crowded_ticks |= both;
    }
    uint64_t crowded_ns = (uint64_t)__builtin_popcountll(crowded_ticks);
    return (struct stay){.others = others,
                         .shared_ns = min_u64(stay->busy_ns, min_u64(their_busy_ns, crowded_ns))};
}

SCENARIO(stays_overlap_as_counted_tick_by_tick)
{
    uint64_t luck = 1, ever_shared_ns = 0;
    for (uint64_t round = 0; round < 2000; round++) {
        struct buffer stays = {0};
        for (uint64_t process = 0; process < round % 9; process++) {
            luck = hash_integer(luck + round);
            uint64_t from_ns = luck % (TICKS / 2), span_ns = (luck >> 16) % (TICKS / 2);
            *MUST_PUSH(&stays, struct stay) =
                (struct stay){(luck >> 32) % 3, hash_integer(process), from_ns, from_ns + span_ns,
                              .busy_ns = (luck >> 48) % (span_ns + 1)};
        }
        uint64_t shared_ns = stays_compare(&stays);
        ever_shared_ns += shared_ns;
        BUFFER_FOR_EACH(const struct stay, stay, &stays) {
            struct stay expected = counted_tick_by_tick(&stays, stay);
            EXPECT(stay->others == expected.others && stay->shared_ns == expected.shared_ns);
            shared_ns -= expected.shared_ns;
        }
        EXPECT(shared_ns == 0);
        buffer_free(&stays);
    }
    EXPECT(ever_shared_ns > 0);
}
