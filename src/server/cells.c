#include "server/cells.h"

#include "reader/totals.h"
#include "support/set.h"

#include <stdlib.h>

static uint64_t key_number(struct cell_key key)
{
    return (uint64_t)key.bin << 48 | (uint64_t)key.kind << 40 | (uint64_t)key.detail << 32 |
           (uint64_t)key.born << 19 | key.row;
}

static int compare_cells(const void *a, const void *b)
{
    uint64_t first = key_number(((const struct cell *)a)->key),
             second = key_number(((const struct cell *)b)->key);
    return (first > second) - (first < second);
}

static void join(struct cell *cell, const struct cell *more)
{
    cell->count += more->count;
    cell->sum =
        cell->key.kind == CELL_HIGHEST ? max_u64(cell->sum, more->sum) : cell->sum + more->sum;
}

static void double_bins(struct cells *cells)
{
    struct cell *all = BUFFER_ITEMS(&cells->all, struct cell);
    size_t count = BUFFER_COUNT(&cells->all, struct cell), kept = 0;
    for (size_t i = 0; i < count; i++) {
        all[i].key.bin /= 2;
        all[i].key.born /= 2;
    }
    if (count)
        qsort(all, count, sizeof *all, compare_cells);
    for (size_t i = 0; i < count; i++) {
        if (kept && compare_cells(&all[kept - 1], &all[i]) == 0)
            join(&all[kept - 1], &all[i]);
        else
            all[kept++] = all[i];
    }
    cells->all.size = kept * sizeof *all;
    cells->doublings++;
    memset(cells->recent, 0, sizeof cells->recent);
}

void cells_reach(struct cells *cells, uint64_t time_ns)
{
    while (UNLIKELY(time_ns >> __builtin_ctzll(cells_bin_ns(cells)) >= MAX_BINS))
        double_bins(cells);
}

static void make_room(struct cells *cells, uint64_t time_ns)
{
    cells_reach(cells, time_ns);
    if (LIKELY(cells->all.size < cells->most * sizeof(struct cell)))
        return;
    // With more names than that, coarser time would not help for long.
    if (time_ns / cells_bin_ns(cells) > MAX_BINS / 64)
        double_bins(cells);
    cells->most = max_u64(cells->most, BUFFER_COUNT(&cells->all, struct cell) * 5 / 4 + 1);
}

void cells_add(struct cells *cells, uint64_t time_ns, uint64_t born_ns, struct cell cell)
{
    make_room(cells, time_ns);
    cell.key.born = (uint16_t)(born_ns >> __builtin_ctzll(cells_bin_ns(cells)));
    cell.key.bin = (uint16_t)(time_ns >> __builtin_ctzll(cells_bin_ns(cells)));
    uint32_t *recent = &cells->recent[hash_integer(key_number(cell.key)) % RECENT_CELLS];
    struct cell *known = *recent ? &BUFFER_ITEMS(&cells->all, struct cell)[*recent - 1] : NULL;
    if (known && key_number(known->key) == key_number(cell.key)) {
        join(known, &cell);
        return;
    }
    *(struct cell *)must_push(&cells->all, sizeof cell) = cell;
    *recent = (uint32_t)BUFFER_COUNT(&cells->all, struct cell);
}

void cells_spread(struct cells *cells, uint64_t from_ns, uint64_t to_ns, double share,
                  struct cell_key key)
{
    cells_reach(cells, to_ns);
    for (uint64_t end_ns; from_ns < to_ns; from_ns = end_ns) {
        end_ns = min_u64(to_ns - 1, from_ns | (cells_bin_ns(cells) - 1)) + 1;
        cells_add(cells, from_ns, 0,
                  (struct cell){key, .sum = totals_whole(share * (double)(end_ns - from_ns))});
    }
}
