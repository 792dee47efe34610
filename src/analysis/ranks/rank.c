#include "analysis/ranks/rank.h"

bool rank_is_sound(const struct rank *rank)
{
    size_t operations = BUFFER_COUNT(&rank->operations, struct rank_operation);
    bool is_sound = true;
    BUFFER_FOR_EACH(const struct rank_channel, channel, &rank->channels)
        is_sound &= channel->first <= operations && channel->count <= operations - channel->first;
    BUFFER_FOR_EACH(const struct rank_operation, operation, &rank->operations)
        is_sound &= operation->place <= BUFFER_COUNT(&rank->places, struct user_frames);
    BUFFER_FOR_EACH(const struct rank_totals, totals, &rank->totals)
        is_sound &= totals->kind < COLLECTIVE_KIND_COUNT;
    BUFFER_FOR_EACH(const struct rank_sample, sample, &rank->samples)
        is_sound &= sample->kind < COLLECTIVE_KIND_COUNT;
    return is_sound;
}

void rank_free(struct rank *rank)
{
    struct buffer *all[] = {&rank->memberships, &rank->channels, &rank->operations, &rank->totals,
                            &rank->samples,     &rank->places,   &rank->lines};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        buffer_free(all[i]);
}
