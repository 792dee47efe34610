#include "encode/tallies.h"

enum {
    NAMELESS_ROWS = 4 * API_FUNCTION_COUNT
};

static uint64_t position_of(const struct tallies *tallies, struct tally_key key, uint64_t *word)
{
    memcpy(word, &key, sizeof *word);
    *word += key.stack * GOLDEN_RATIO;
    return map_get(&tallies->positions, *word);
}

struct call_tally *tallies_row(struct tallies *tallies, struct tally_key key)
{
    uint64_t word, position = position_of(tallies, key, &word);
    size_t count = BUFFER_COUNT(&tallies->rows, struct call_tally);
    if (UNLIKELY(!position) && key.stack && count >= MAX_TALLIES / 4)
        return &tallies->spare;
    if (UNLIKELY(!position) && count >= MAX_TALLIES - NAMELESS_ROWS) {
        key.name = 0;
        position = position_of(tallies, key, &word);
    }
    if (LIKELY(position))
        return &BUFFER_ITEMS(&tallies->rows, struct call_tally)[position - 1];
    struct call_tally *row = count < MAX_TALLIES ? buffer_push(&tallies->rows, sizeof *row) : NULL;
    if (!row)
        return &tallies->spare;
    row->key = key;
    map_put(&tallies->positions, word, count + 1);
    return row;
}
