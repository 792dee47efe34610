#include "analysis/model/markers.h"

#include "support/heap.h"

#include <ctype.h>

enum {
    MAX_LAUNCH_MARKERS = 4096,
    MAX_RANGE_MARKERS = 1024,
    ALL_STRETCHES = 1 << 18,
    MOST_POINTS = 2048
};

static void free_marker(struct marker *marker)
{
    buffer_free(&marker->stretches);
    buffer_free(&marker->samples);
    buffer_free(&marker->series);
    free(marker);
}

static int compare_times(const void *a, const void *b)
{
    const struct marker *first = *(struct marker *const *)a, *second = *(struct marker *const *)b;
    return (first->last.launches < second->last.launches) -
                   (first->last.launches > second->last.launches)
               ?: (first->key > second->key) - (first->key < second->key);
}

// Tuning tries thousands of kernels and never launches them again, so the quarter that has not come
// for longest makes way. Those in a pattern stay, or a long pause could push the steps out.
static void make_room(struct markers *markers)
{
    BUFFER_SORT(&markers->all, struct marker *, compare_times);
    size_t kept = 0, count = markers_count(markers);
    for (size_t i = 0; i < count; i++) {
        struct marker *marker = markers_at(markers, i);
        bool has_pattern = marker->patterns[0].rounds >= 3 && marker->patterns[0].period >= 10;
        if (i < count / 2 || marker->is_range || (has_pattern && kept < count * 3 / 4)) {
            BUFFER_ITEMS(&markers->all, struct marker *)[kept++] = marker;
        } else {
            map_remove(&markers->by_key, marker->key);
            free_marker(marker);
        }
    }
    markers->all.size = kept * sizeof(struct marker *);
}

static struct marker *add_marker(struct markers *markers, const struct queues *queues, uint64_t key,
                                 uint32_t row)
{
    struct marker *marker = *MUST_PUSH(&markers->all, struct marker *) =
        must_have(calloc(1, sizeof *marker));
    marker->key = key;
    marker->row = row;
    marker->first_launch = queues->launches;
    must_put(&markers->by_key, key, (uintptr_t)marker);
    return marker;
}

static void add_point(struct marker *marker, struct round round)
{
    struct round *points = BUFFER_ITEMS(&marker->series, struct round);
    uint64_t place = marker->sampled >> marker->halvings;
    if (place == MOST_POINTS) {
        for (size_t i = 0; i < MOST_POINTS / 2; i++)
            points[i] = points[2 * i + (points[2 * i + 1].duration_ns > points[2 * i].duration_ns)];
        marker->series.size /= 2;
        marker->halvings++;
        place /= 2;
    }
    if (place == BUFFER_COUNT(&marker->series, struct round))
        *MUST_PUSH(&marker->series, struct round) = round;
    else if (round.duration_ns > points[place].duration_ns)
        points[place] = round;
}

static void add_sample(struct marker *marker, struct round round, uint64_t launches)
{
    uint64_t place = marker->sampled++;
    if (place < ROUND_SAMPLES)
        MUST_PUSH(&marker->samples, struct round_sample);
    else
        place = (uint64_t)((__uint128_t)hash_integer(place) * (place + 1) >> 64);
    if (place < ROUND_SAMPLES)
        BUFFER_ITEMS(&marker->samples, struct round_sample)
    [place] = (struct round_sample){round.start_ns, (float)round.duration_ns, (uint32_t)launches};
}

static void rank_round(struct marker *marker, struct round round, const struct causes *idle)
{
    size_t at = SLOW_ROUNDS;
    for (; at > 0 && round.duration_ns > marker->slowest[at - 1].round.duration_ns; at--)
        if (at < SLOW_ROUNDS)
            marker->slowest[at] = marker->slowest[at - 1];
    if (at == SLOW_ROUNDS)
        return;
    marker->slowest[at].round = round;
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        marker->slowest[at].idle.ns[i] =
            idle->ns[i] - min_u64(idle->ns[i], marker->last.idle.ns[i]);
}

static void join_stretch(struct stretch_of_rounds *stretch, const struct stretch_of_rounds *next)
{
    stretch->to_ns = next->to_ns;
    stretch->rounds += next->rounds;
    stretch->ns += next->ns;
    stretch->launches += next->launches;
    stretch->outside += next->outside;
    stretch->loading += next->loading;
}

// Short stretches are absorbed by the one before, so only the longer pauses stay apart.
static void thin_stretches(struct marker *marker, size_t most)
{
    struct stretch_of_rounds *all = BUFFER_ITEMS(&marker->stretches, struct stretch_of_rounds);
    for (size_t count;
         (count = BUFFER_COUNT(&marker->stretches, struct stretch_of_rounds)) > most;) {
        marker->shortest_stretch_ns =
            2 * min_u64(marker->shortest_stretch_ns, UINT64_MAX / 2 - 1) + 1;
        size_t kept = 1;
        for (size_t i = 1; i < count; i++) {
            if (all[i].ns / all[i].rounds <= marker->shortest_stretch_ns &&
                all[kept - 1].ns / all[kept - 1].rounds <= marker->shortest_stretch_ns)
                join_stretch(&all[kept - 1], &all[i]);
            else if (marker->shortest_stretch_ns < UINT64_MAX - 2)
                all[kept++] = all[i];
        }
        marker->stretches.size = kept * sizeof *all;
    }
}

static bool are_alike(const struct marker *marker, const struct stretch_of_rounds *stretch,
                      const struct stretch_of_rounds *round)
{
    uint64_t ns = round->ns * stretch->rounds; // If all were like this one.
    bool is_like =
        (marker->is_range || are_within(stretch->launches, round->launches * stretch->rounds, 4)) &&
        (2 * stretch->loading > stretch->rounds) == round->loading && ns / 3 <= stretch->ns &&
        stretch->ns / 3 <= ns;
    return is_like || max_u64(ns, stretch->ns) <= marker->shortest_stretch_ns * stretch->rounds;
}

static void add_to_stretch(const struct markers *markers, struct marker *marker,
                           struct stretch_of_rounds round)
{
    size_t count = BUFFER_COUNT(&marker->stretches, struct stretch_of_rounds);
    struct stretch_of_rounds *last =
        count ? &BUFFER_ITEMS(&marker->stretches, struct stretch_of_rounds)[count - 1] : NULL;
    round.from_ns = max_u64(round.from_ns, last ? last->to_ns : 0);
    round.to_ns = max_u64(round.from_ns, round.to_ns);
    if (LIKELY(last && are_alike(marker, last, &round))) {
        join_stretch(last, &round);
        return;
    }
    *MUST_PUSH(&marker->stretches, struct stretch_of_rounds) = round;
    if (count >= ALL_STRETCHES / markers_count(markers))
        thin_stretches(marker, ALL_STRETCHES / markers_count(markers) / 2);
}

// Other threads add launches to some rounds. A count that most rounds have is left in the lead.
static void vote_for_launches(struct pattern *pattern, uint64_t launches)
{
    if (pattern->lead && !are_within(pattern->launches, launches, 20)) {
        pattern->lead--;
    } else {
        pattern->launches = launches;
        pattern->lead++;
    }
}

// The shorter of two rounds counts, so that a pause adds nothing to a pattern's time.
static void add_to_pattern(const struct markers *markers, struct marker *marker, uint64_t period,
                           uint64_t launches, uint64_t ns, uint64_t all_launches)
{
    struct pattern *pattern = marker->patterns;
    while (pattern < marker->patterns + PATTERNS - 1 && pattern->rounds &&
           !are_within(pattern->period, period, 20))
        pattern++;
    if (!pattern->rounds || !are_within(pattern->period, period, 20))
        *pattern =
            (struct pattern){period, launches, .all_launches = launches,
                             .first_launch = all_launches - min_u64(all_launches, 2 * launches),
                             .first_novelties = markers->novelties};
    if (period == marker->last_period) {
        pattern->period = period;
        vote_for_launches(pattern, launches);
    }
    pattern->rounds++;
    pattern->last_launch = all_launches;
    pattern->novelties = markers->novelties - pattern->first_novelties;
    pattern->all_launches += launches;
    pattern->ns += min_u64(ns, marker->last_duration_ns);
    if (pattern > marker->patterns && pattern->ns > pattern[-1].ns) {
        struct pattern lesser = pattern[-1];
        pattern[-1] = *pattern;
        *pattern = lesser;
    }
}

static void end_round(const struct markers *markers, struct marker *marker, const struct mark *now)
{
    const struct mark *last = &marker->last;
    uint64_t launches = now->launches - last->launches, period = launches;
    // Another thread's launches, on its own stream, must not break the pattern.
    uint64_t on_stream = now->stream_operations - last->stream_operations;
    if (now->stream_serial && now->stream_serial == last->stream_serial &&
        2 * on_stream >= launches && on_stream < launches)
        period = on_stream;
    // Nor may they make a step of this thread's loop.
    if (now->tid && now->tid == last->tid &&
        now->thread_launches - last->thread_launches < LEAST_LAUNCHES)
        period = now->thread_launches - last->thread_launches;
    struct round round = {marker->count, last->due_ns,
                          now->due_ns - min_u64(now->due_ns, last->due_ns)};
    if (are_within(period, marker->last_period, 20))
        add_to_pattern(markers, marker, period, launches, round.duration_ns, now->launches);
    marker->last_period = period;
    marker->last_duration_ns = round.duration_ns;
    add_to_stretch(
        markers, marker,
        (struct stretch_of_rounds){
            last->due_ns, now->due_ns, 1, round.duration_ns, launches,
            marker->is_range ? launches - (now->launches_inside - last->launches_inside) : 0,
            now->loads > last->loads});
    if (markers->keeps_series)
        add_point(marker, round);
    add_sample(marker, round, launches);
    if (UNLIKELY(round.duration_ns > marker->slowest[SLOW_ROUNDS - 1].round.duration_ns))
        rank_round(marker, round, &now->idle);
}

static void come_round(const struct markers *markers, const struct queues *queues,
                       struct marker *marker, struct mark *now, int tid, unsigned device)
{
    now->due_ns =
        max_u64(now->due_ns, queues_until_since(queues, marker->last.launches, tid, device));
    now->launches = queues->launches;
    now->loads = markers->loads;
    now->launches_inside = marker->launches_inside;
    if (marker->last.due_ns)
        end_round(markers, marker, now);
    marker->count++;
    marker->last = *now;
}

// Ranges whose names differ only in their digits have one key.
static uint64_t key_of_range(const char *name, int tid)
{
    uint64_t key = (uint32_t)tid;
    for (; *name; name++)
        key = isdigit((unsigned char)*name) ? key : (key ^ (uint8_t)*name) * GOLDEN_RATIO + 1;
    return key | UINT64_C(1) << 63;
}

void markers_take_range(struct markers *markers, const struct queues *queues,
                        const struct event *edge, const char *name, const struct causes *idle,
                        unsigned device)
{
    uint64_t key = key_of_range(name, edge->tid);
    struct marker *marker = as_pointer(map_get(&markers->by_key, key));
    if (!marker && edge->kind == EVENT_OF_RANGE_START && markers->ranges < MAX_RANGE_MARKERS) {
        markers->ranges++;
        marker = add_marker(markers, queues, key, edge->row);
        marker->is_range = true;
        marker->is_named_like_step =
            strcasestr(name, "step") || strcasestr(name, "iter") || strcasestr(name, "batch");
    }
    if (!marker)
        return;
    if (edge->kind == EVENT_OF_RANGE_END) {
        marker->launches_inside += marker->is_open ? queues->launches - marker->last.launches : 0;
    } else {
        struct mark now = {edge->time_ns, .idle = markers->idle};
        causes_add(&now.idle, idle);
        come_round(markers, queues, marker, &now, edge->tid, device);
    }
    marker->is_open = edge->kind == EVENT_OF_RANGE_START;
}

void markers_take_launch(struct markers *markers, const struct queues *queues,
                         const struct stream *stream, const struct event *launch,
                         uint64_t thread_launches)
{
    bool is_graph = launch->effect == API_ENQUEUES_GRAPH;
    uint64_t key = is_graph ? launch->handle << 32 >> 1 | UINT32_MAX >> 1 : launch->group;
    struct marker *marker = as_pointer(map_get(&markers->by_key, key));
    if (UNLIKELY(!marker)) {
        if (markers_count(markers) - markers->ranges >= MAX_LAUNCH_MARKERS)
            make_room(markers);
        marker = add_marker(markers, queues, key, launch->group);
        marker->is_graph = is_graph;
        markers->novelties += markers->loads > markers->loads_at_novelty;
        markers->loads_at_novelty = markers->loads;
    }
    come_round(markers, queues, marker,
               &(struct mark){launch->time_ns, .stream_serial = stream->serial, stream->queued,
                              .idle = markers->idle, is_graph ? 0 : launch->tid, thread_launches},
               launch->tid, stream->device);
}

void markers_interrupt(struct markers *markers)
{
    for (size_t i = 0; i < markers_count(markers); i++)
        markers_at(markers, i)->last.due_ns = 0;
}

void markers_free(struct markers *markers)
{
    for (size_t i = 0; i < markers_count(markers); i++)
        free_marker(markers_at(markers, i));
    buffer_free(&markers->all);
    map_free(&markers->by_key);
}
