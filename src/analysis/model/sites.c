#include "analysis/model/sites.h"

#include "support/heap.h"

enum {
    // A context holds the last eight operations and waits. It has their names and not their shapes,
    // so that it outlasts inputs that change in size.
    CONTEXT_SHIFT = 8,
    // Past the first, new contexts are not told apart. Past the second, nothing new is.
    MOST_SIGHTINGS_IN_CONTEXT = 1 << 15,
    MOST_SIGHTINGS = 1 << 16,
    VISITS_OF_A_LOOP = 3
};

#define SITED_EFFECTS                                                                              \
    (WORK_EFFECTS | WAIT_EFFECTS | QUERY_EFFECTS | EFFECT_BIT(FREES) | EFFECT_BIT(LOADS_CODE))

// Zero for a site that is new when there is no room.
static uint32_t site_for(struct sites *sites, uint64_t key, struct site fresh)
{
    uint32_t number = (uint32_t)map_get(&sites->site_numbers, key);
    if (number || sites->site_numbers.count >= 2 * (size_t)MOST_SIGHTINGS)
        return number;
    *MUST_PUSH(&sites->sites, struct site) = fresh;
    must_put(&sites->site_numbers, key, sites->site_numbers.count + 1);
    return (uint32_t)sites->site_numbers.count;
}

static uint64_t key_of(uint64_t site_key, uint32_t stack)
{
    return site_key + stack * GOLDEN_RATIO;
}

static uint32_t add_sighting(struct sites *sites, uint64_t key, uint32_t site, uint32_t stack)
{
    if (!site || sites_sighting_count(sites) >= MOST_SIGHTINGS)
        return 0;
    uint32_t *first = &sites_site(sites, site)->first;
    *MUST_PUSH(&sites->sightings, struct sighting) = (struct sighting){site, stack, .next = *first};
    uint32_t number = (uint32_t)sites_sighting_count(sites);
    *first = stack ? number : *first;
    must_put(&sites->sighting_numbers, key, number);
    return number;
}

static void count(struct sites *sites, uint32_t number, const struct timing *timing)
{
    struct sighting *sighting = sites_sighting(sites, number);
    calls_seen_take(&sighting->calls, timing);
    if (UNLIKELY(timing))
        readings_take(&sites_site(sites, sighting->site)->timed, timing);
}

static void tell_wider(struct sites *sites, uint32_t site, uint32_t stack,
                       const struct timing *timing)
{
    uint64_t key = key_of(hash_integer(~(uint64_t)site), stack);
    uint32_t number =
        (uint32_t)map_get(&sites->sighting_numbers, key) ?: add_sighting(sites, key, site, stack);
    if (site && number)
        count(sites, number, timing);
}

static uint64_t key_of_site(uint64_t context, uint64_t subject)
{
    return hash_integer(context * GOLDEN_RATIO + subject);
}

// Names and groups are told apart by their top bits.
static uint32_t new_sighting(struct sites *sites, uint64_t context, uint64_t name, uint32_t group,
                             uint32_t stack)
{
    uint64_t subject = group == NO_GROUP ? name : group;
    if (sites_sighting_count(sites) >= MOST_SIGHTINGS_IN_CONTEXT)
        context = 0;
    uint64_t key = key_of_site(context, subject);
    uint32_t known = (uint32_t)map_get(&sites->sighting_numbers, key_of(key, stack));
    if (known || sites_sighting_count(sites) >= MOST_SIGHTINGS)
        return known;
    struct site site = {.group = group}, wider = {group, .is_wider = true};
    if (group != NO_GROUP) {
        site.of_any_shape = site_for(sites, ~key_of_site(context, name), wider);
        site.of_any_context = site_for(sites, ~key_of_site(0, group), wider);
    }
    return add_sighting(sites, key_of(key, stack), site_for(sites, key, site), stack);
}

static void count_visit(struct sites *sites, const struct site *site, uint64_t time_ns)
{
    struct site *wider = site->of_any_shape ? sites_site(sites, site->of_any_shape) : NULL;
    if (wider && wider->visits < VISITS_OF_A_LOOP && ++wider->visits == VISITS_OF_A_LOOP)
        wider->looping_ns = time_ns;
}

uint32_t sites_take(struct sites *sites, const struct catalog *catalog, uint64_t *context,
                    const struct event *call, const struct timing *timing)
{
    if (!event_has_effect(call, SITED_EFFECTS))
        return 0;
    bool is_work = effect_is_among(call->effect, WORK_EFFECTS);
    const struct work_group *group = is_work ? catalog_group(catalog, call->group) : NULL;
    uint64_t name =
        (uint64_t)(1 + (group ? group->table : 0)) << 32 | (group ? group->row : call->row);
    uint32_t number =
        (uint32_t)map_get(&sites->sighting_numbers,
                          key_of(key_of_site(*context, is_work ? call->group : name), call->stack));
    if (UNLIKELY(!number))
        number = new_sighting(sites, *context, name, is_work ? call->group : NO_GROUP, call->stack);
    if (effect_is_among(call->effect, WORK_EFFECTS | WAIT_EFFECTS))
        *context = *context << CONTEXT_SHIFT ^ name * GOLDEN_RATIO >> 32;
    if (UNLIKELY(!number))
        return 0;
    count(sites, number, is_work ? timing : NULL);
    const struct sighting *sighting = sites_sighting(sites, number);
    if (UNLIKELY(sighting->calls.count <= VISITS_OF_A_LOOP))
        count_visit(sites, sites_site(sites, sighting->site), call->time_ns);
    if (UNLIKELY(call->stack) && is_work) {
        struct site site = *sites_site(sites, sighting->site);
        tell_wider(sites, site.of_any_shape, call->stack, NULL);
        tell_wider(sites, site.of_any_context, call->stack, timing);
    }
    return number;
}

const struct site *sites_witness(const struct sites *sites, uint32_t sighting)
{
    if (!sighting)
        return NULL;
    uint32_t own = sites_sighting(sites, sighting)->site;
    const uint32_t choices[] = {own, sites_site(sites, own)->of_any_shape,
                                sites_site(sites, own)->of_any_context};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (choices[i] && sites_site(sites, choices[i])->first)
            return sites_site(sites, choices[i]);
    return NULL;
}

uint32_t sites_likeliest_stack(const struct sites *sites, uint32_t sighting)
{
    const struct site *witness = sites_witness(sites, sighting);
    uint64_t most = 0;
    uint32_t stack = 0;
    for (uint32_t at = witness ? witness->first : 0; at; at = sites_sighting(sites, at)->next) {
        const struct sighting *each = sites_sighting(sites, at);
        uint64_t weight = each->calls.timed.sum_ns + each->calls.count;
        stack = weight > most ? each->stack : stack;
        most = max_u64(most, weight);
    }
    return stack;
}

uint64_t sites_loop_start_ns(const struct sites *sites, uint32_t group)
{
    uint64_t most = 0, start_ns = 0;
    BUFFER_FOR_EACH(const struct sighting, sighting, &sites->sightings) {
        const struct site *site = sites_site(sites, sighting->site);
        if (site->group == group && site->of_any_shape && sighting->calls.count > most) {
            most = sighting->calls.count;
            start_ns = sites_site(sites, site->of_any_shape)->looping_ns;
        }
    }
    return start_ns;
}

void sites_free(struct sites *sites)
{
    buffer_free(&sites->sites);
    buffer_free(&sites->sightings);
    map_free(&sites->site_numbers);
    map_free(&sites->sighting_numbers);
}
