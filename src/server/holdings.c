#include "server/holdings.h"

#include "output/table.h"

#include <inttypes.h>

enum {
    OWNERS = 8, // With a band of their own in the chart.
    OTHERS = OWNERS,
    BANDS,
    // These two are lines, with the highest value in each point.
    ALL = BANDS,
    TENSORS,
    NO_BAND
};

struct highest_level {
    const char *owner; // NULL for all of a device.
    unsigned ordinal;
    uint64_t bytes, highest_bytes;
    uint8_t band, chart;
};

struct viewed_site {
    uint32_t own, whole; // Its levels, plus one. Zero if it holds no memory.
    bool is_cache, is_tensor;
};

static struct highest_level *level_at(const struct holdings *memory, uint32_t number)
{
    return &BUFFER_ITEMS(&memory->levels, struct highest_level)[number - 1];
}

static const char *owner_name(const struct leaks *leaks, const struct replayed_site *site)
{
    const struct stack *stack = stacks_resolve(leaks->stacks, site->stack);
    const struct source_frame *frame = innermost_users_frame(stack);
    struct owner owner = owner_of(stack);
    bool names_both = frame && owner.is_library && site->kind != KIND_tensor;
    char name[300], line[32] = "";
    if (site->is_rest)
        return "Tensors that were not sampled";
    if (frame && frame->file[0])
        snprintf(line, sizeof line, ":%" PRIu64, frame->line);
    snprintf(name, sizeof name, "%.150s%s%s%s",
             line[0] ? basename(frame->file) : (frame ? frame->function : owner.name), line,
             names_both ? ", through " : "", names_both ? owner.name : "");
    return name[0] ? set_add_text(&leaks->stacks->texts, name, sizeof name) : "(unknown)";
}

static uint32_t level_for(struct holdings *memory, const char *owner,
                          const struct replayed_site *site)
{
    bool is_tensor = site->kind == KIND_tensor;
    uint64_t key = hash_integer((uintptr_t)owner) + 2 * (uint64_t)site->device + is_tensor;
    struct highest_level *level =
        must_row(&memory->levels, &memory->level_positions, key, sizeof *level);
    level->owner = owner;
    level->ordinal = site->device;
    level->band = owner ? OTHERS : (is_tensor ? TENSORS : ALL);
    return (uint32_t)map_get(&memory->level_positions, key);
}

// Sums by bin lose what came and went within one, so each rise is noted too.
void holdings_take_change(struct holdings *memory, struct cells *cells, const struct leaks *leaks,
                          uint64_t time_ns, uint64_t made_ns, uint32_t site, uint64_t change)
{
    const struct replayed_site *replayed = replay_site(&leaks->replay, site);
    memory->last_change_ns = max_u64(memory->last_change_ns, time_ns);
    if (kind_class(replayed->kind) != CLASS_MEMORY && replayed->kind != KIND_tensor)
        return;
    while (BUFFER_COUNT(&memory->sites, struct viewed_site) <= site)
        MUST_PUSH(&memory->sites, struct viewed_site);
    struct viewed_site *viewed = &BUFFER_ITEMS(&memory->sites, struct viewed_site)[site];
    viewed->own = viewed->own ?: level_for(memory, owner_name(leaks, replayed), replayed);
    viewed->whole = viewed->whole ?: level_for(memory, NULL, replayed);
    cells_add(cells, time_ns, made_ns, (struct cell){{site, .kind = CELL_MEMORY}, .sum = change});
    const uint32_t numbers[] = {viewed->own, viewed->whole};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct highest_level *level = level_at(memory, numbers[i]);
        level->bytes += change;
        level->highest_bytes = max_u64(level->highest_bytes, level->bytes);
        if ((int64_t)change > 0 && numbers[i] < MAX_CELL_ROWS)
            cells_add(cells, time_ns, 0,
                      (struct cell){{numbers[i], .kind = CELL_HIGHEST}, .sum = level->bytes});
    }
}

// Only now is it known which segments are a pool's, whose own band is the first.
static void settle_sites(struct holdings *memory, const struct replay *replay)
{
    for (size_t id = 0; id < BUFFER_COUNT(&memory->sites, struct viewed_site); id++) {
        struct viewed_site *viewed = &BUFFER_ITEMS(&memory->sites, struct viewed_site)[id];
        const struct replayed_site *site = replay_site(replay, id);
        viewed->is_cache = site->is_cache && memory->has_tensors;
        viewed->is_tensor = site->kind == KIND_tensor;
        if (viewed->own && (viewed->is_cache || (viewed->is_tensor && !memory->has_tensors)))
            level_at(memory, viewed->own)->highest_bytes = 0;
        viewed->own = viewed->is_tensor && !memory->has_tensors ? 0 : viewed->own;
    }
}

// A pool's segments are listed apart from the tensors in them, so that no list has a byte twice.
static void print_sites(const struct holdings *memory, struct names *names,
                        const struct replay *replay, bool of_pools)
{
    struct json *json = &names->json;
    json_object(json, of_pools ? "pools" : "sites");
    for (size_t id = 0; id < BUFFER_COUNT(&memory->sites, struct viewed_site); id++) {
        const struct viewed_site *viewed = &BUFFER_ITEMS(&memory->sites, struct viewed_site)[id];
        const struct replayed_site *site = replay_site(replay, id);
        if (!viewed->own || viewed->is_cache != of_pools)
            continue;
        json_object(json, cell_printf("%zu", id).text);
        json_text(json, "kind", kind_name(site->kind));
        json_text_if_any(json, "call", site->call);
        json_number_if(json, "device", site->device, site->device != DEVICE_NONE);
        json_flag(json, "rest", site->is_rest);
        json_number(json, "at_peak", site_at_peak(replay, site).bytes);
        json_number(json, "at_end", replay_select(replay, site).all.bytes);
        names_print_stack(names, stacks_resolve(names->stacks, viewed->is_cache ? 0 : site->stack));
        json_end(json);
    }
    json_end(json);
}

static void print_owners(struct holdings *memory, struct json *json)
{
    struct totals owners = {0};
    if (memory->has_tensors)
        totals_row(&owners, "Free in the framework's pool", "")->count = UINT64_MAX;
    BUFFER_FOR_EACH(const struct highest_level, level, &memory->levels)
        if (level->owner && level->highest_bytes)
            totals_row(&owners, level->owner, "")->count += level->highest_bytes;
    totals_sort(&owners);
    json_array(json, "owners");
    for (size_t i = 0; i < totals_count(&owners) && i < BANDS; i++) {
        const char *name = i < OWNERS ? totals_at(&owners, i)->name : "All others";
        json_text(json, NULL, name);
        BUFFER_FOR_EACH(struct highest_level, level, &memory->levels)
            if (level->owner && strcmp(level->owner, name) == 0)
                level->band = (uint8_t)i;
    }
    json_end(json);
    totals_free(&owners);
}

void holdings_name(struct holdings *memory, struct names *names, const struct leaks *leaks)
{
    const struct process_memory *process = BUFFER_ITEMS(&leaks->processes, struct process_memory);
    memory->has_tensors = process->tensors.peak_bytes > 0;
    names_print_time(names, "peak_ns",
                     (memory->has_tensors ? process->tensors : process->allocations).peak_ns);
    json_number(&names->json, "last_change_ns", memory->last_change_ns);
    settle_sites(memory, &leaks->replay);
    print_sites(memory, names, &leaks->replay, false);
    print_sites(memory, names, &leaks->replay, true);
    print_owners(memory, &names->json);
    for (unsigned ordinal = 0; ordinal <= DEVICE_NONE; ordinal++) {
        bool is_used = false;
        BUFFER_FOR_EACH(struct highest_level, level, &memory->levels) {
            is_used |= level->ordinal == ordinal;
            if (level->ordinal == ordinal)
                level->chart = (uint8_t)BUFFER_COUNT(&memory->devices, unsigned);
        }
        if (is_used)
            *MUST_PUSH(&memory->devices, unsigned) = ordinal;
    }
}

struct chart {
    uint64_t changes[NO_BAND][MOST_POINTS + 1]; // Before the window, and then in each point.
    uint64_t highs[NO_BAND][MOST_POINTS + 1];
};

static void print_chart(struct json *json, struct chart *chart, unsigned ordinal, size_t points,
                        bool has_tensors)
{
    uint64_t highest[NO_BAND] = {0};
    for (size_t band = 0; band < NO_BAND; band++) {
        uint64_t *levels = chart->changes[band], *highs = chart->highs[band], bytes = 0;
        for (size_t i = 0; i <= points; i++) {
            bytes += levels[i];
            levels[i] = (int64_t)bytes > 0 ? bytes : 0;
            highs[i] = i ? max_u64(highs[i], max_u64(levels[i - 1], levels[i])) : 0;
            highest[band] = max_u64(highest[band], highs[i]);
        }
    }
    json_object(json, NULL);
    json_number_if(json, "device", ordinal, ordinal != DEVICE_NONE);
    json_array(json, "bands");
    for (size_t band = 0; band < BANDS; band++)
        print_numbers(json, NULL, chart->changes[band], highest[band] ? points + 1 : 0);
    json_end(json);
    print_numbers(json, "highest", highest, BANDS);
    print_numbers(json, "all", chart->highs[ALL] + 1, points);
    print_numbers(json, "tensors", chart->highs[TENSORS] + 1,
                  has_tensors && highest[TENSORS] ? points : 0);
    json_end(json);
}

// After print_chart(), which turns changes into levels.
static void print_all_devices(struct json *json, const struct chart *charts, size_t count,
                              size_t points)
{
    json_array(json, "memory");
    for (size_t band = 0; band < BANDS; band++) {
        uint64_t sums[MOST_POINTS + 1] = {0};
        for (size_t device = 0; device < count; device++)
            for (size_t i = 0; i <= points; i++)
                sums[i] += charts[device].changes[band][i];
        print_numbers(json, NULL, sums, points + 1);
    }
    json_end(json);
}

void holdings_print_window(struct json *json, const struct holdings *memory,
                           const struct cells *cells, const struct window *window)
{
    size_t site_count = BUFFER_COUNT(&memory->sites, struct viewed_site);
    struct chart *charts = zeros(BUFFER_COUNT(&memory->devices, unsigned), sizeof *charts);
    uint64_t *live = zeros(site_count, sizeof *live), *grown = zeros(site_count, sizeof *grown);
    uint64_t *pooled = zeros(site_count, sizeof *pooled);
    // The view of `cutrace leaks --from --to`, in bins.
    struct memory_view growth = {VIEW_LIVE, window->first_bin, .to_ns = window->end_bin - 1};
    BUFFER_FOR_EACH(const struct cell, cell, &cells->all) {
        struct cell_key key = cell->key;
        if ((key.kind != CELL_MEMORY && key.kind != CELL_HIGHEST) || key.bin >= window->end_bin)
            continue;
        size_t point = window_point(window, cell);
        if (key.kind == CELL_HIGHEST) {
            const struct highest_level *level = level_at(memory, key.row);
            uint64_t *high = &charts[level->chart].highs[level->band][point];
            *high = max_u64(*high, min_u64(cell->sum, level->highest_bytes));
            continue;
        }
        const struct viewed_site *site = &BUFFER_ITEMS(&memory->sites, struct viewed_site)[key.row];
        if (!site->own)
            continue;
        struct chart *chart = &charts[level_at(memory, site->own)->chart];
        chart->changes[site->is_cache ? 0 : level_at(memory, site->own)->band][point] += cell->sum;
        chart->changes[0][point] -= site->is_tensor ? cell->sum : 0;
        chart->changes[site->is_tensor ? TENSORS : ALL][point] += cell->sum;
        (site->is_cache ? pooled : live)[key.row] += cell->sum;
        if (!site->is_cache && view_selects(&growth, key.born, key.bin))
            grown[key.row] += cell->sum;
    }
    json_array(json, "holdings");
    for (size_t i = 0; i < BUFFER_COUNT(&memory->devices, unsigned); i++)
        print_chart(json, &charts[i], BUFFER_ITEMS(&memory->devices, unsigned)[i], window->points,
                    memory->has_tensors);
    json_end(json);
    print_all_devices(json, charts, BUFFER_COUNT(&memory->devices, unsigned), window->points);
    print_sparse(json, "pooled", pooled, site_count);
    print_sparse(json, "live", live, site_count);
    print_sparse(json, "growth", grown, site_count);
    free(charts);
}

void holdings_free(struct holdings *memory)
{
    buffer_free(&memory->sites);
    buffer_free(&memory->levels);
    buffer_free(&memory->devices);
    map_free(&memory->level_positions);
}
