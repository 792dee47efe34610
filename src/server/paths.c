#include "server/paths.h"

#include "analysis/stacks/operators.h"
#include "analysis/stacks/owners.h"

#include <math.h>

// A time whose shares keep all their digits.
#define PROBE_NS (UINT64_C(1) << 50)

struct caller {
    uint32_t row;
    double mean_ns;  // Of a call that was not timed.
    double nodes_ns; // The part of each call that its graph's nodes take.
};

// One path's share of a caller, or of an idle charge.
struct weight {
    uint32_t source, path, row;
    double count;   // For each call.
    double node_ns; // The same.
    double part;    // Of the time that no node takes.
};

struct path {
    uint64_t place, what, is_in_graph; // `what` is a row of work, or an enum doing.
};

struct path_list {
    struct buffer each;
    struct map positions;
};

struct naming {
    struct paths *paths;
    struct names *names;
    const struct model *model;
    const uint32_t *rows;
    struct map places_by_stack, places; // Positions, plus one.
    struct path_list work, idle;
    uint32_t source;
    const struct idle_charge *charge;
};

static void print_place(struct names *names, const struct stack *stack, const struct stack *shown,
                        size_t innermost_layer)
{
    struct json *json = &names->json;
    json_object(json, NULL);
    names_print_stack(names, shown);
    json_array(json, "layers");
    for (size_t i = stack->count; i-- > innermost_layer;)
        if (frame_is_of_layer(stack->frames[i]))
            json_text(json, NULL, layer_title(stack->frames[i]).text);
    json_end(json);
    json_text_if_any(json, "operator", operator_of(stack).text);
    json_flag(json, "backward", stack_is_backward(stack));
    json_end(json);
}

// Stacks that differ only inside libraries are one place, but a sample keeps all its Python frames.
static uint64_t place_of(struct naming *naming, uint32_t id, bool is_sample)
{
    const struct stack *stack = stacks_resolve(naming->model->stacks, id);
    uint64_t known = map_get(&naming->places_by_stack, (uintptr_t)stack + is_sample);
    if (known)
        return known - 1;
    struct stack *shown = zeros(0, sizeof *shown + stack->count * sizeof(void *));
    struct operator_name name = operator_of(stack);
    const struct source_frame *layer = layer_of(stack).forward;
    uint64_t key = hash_text(name.text, strlen(name.text)) + stack_is_backward(stack);
    size_t innermost_layer = stack->count, first = first_frame_outside_compilers(stack);
    for (size_t i = 0; i < stack->count; i++) {
        const struct source_frame *frame = stack->frames[i];
        bool is_shown = frame->is_users ? i >= first : is_sample && frame->kind == FRAME_PYTHON;
        innermost_layer = frame == layer ? min_u64(i, innermost_layer) : innermost_layer;
        if (is_shown)
            shown->frames[shown->count++] = frame;
        if (is_shown || (i >= innermost_layer && frame_is_of_layer(frame)))
            key = hash_integer(key + (is_shown
                                          ? (uintptr_t)frame
                                          : (uintptr_t)frame->class_name + (uintptr_t)frame->file));
    }
    if (!map_get(&naming->places, key)) {
        print_place(naming->names, stack, shown, innermost_layer);
        must_put(&naming->places, key, naming->places.count + 1);
    }
    free(shown);
    must_put(&naming->places_by_stack, (uintptr_t)stack + is_sample, map_get(&naming->places, key));
    return map_get(&naming->places, key) - 1;
}

static uint32_t path_position(struct path_list *list, struct path path)
{
    uint64_t key = path.place << 32 | path.what << 1 | path.is_in_graph;
    *(struct path *)must_row(&list->each, &list->positions, key, sizeof path) = path;
    return (uint32_t)map_get(&list->positions, key) - 1;
}

static struct caller *current_caller(const struct naming *naming)
{
    return &BUFFER_ITEMS(&naming->paths->callers, struct caller)[naming->source];
}

static void add_work(struct naming *naming, const struct share *share, struct weight weight)
{
    weight.source = naming->source;
    weight.path = path_position(&naming->work, (struct path){place_of(naming, share->stack, false),
                                                             weight.row, share->nodes != NULL});
    *MUST_PUSH(&naming->paths->work_weights, struct weight) = weight;
}

static void take_share_of_call(void *context, const struct share *share)
{
    struct naming *naming = context;
    if (!share->nodes)
        return;
    current_caller(naming)->nodes_ns += share->ns;
    add_work(naming, share,
             (struct weight){.row = naming->rows[share->nodes->group], share->runs, share->ns});
}

static void take_share_of_time(void *context, const struct share *share)
{
    struct naming *naming = context;
    if (!share->nodes)
        add_work(naming, share,
                 (struct weight){.row = current_caller(naming)->row,
                                 share->fraction,
                                 .part = share->ns / (double)PROBE_NS});
}

// The shares grow in line with the calls and their time, so one of each gives all their weights.
static void add_caller(struct naming *naming, uint32_t sighting, uint32_t group, bool has_calls)
{
    const struct catalog *catalog = naming->model->catalog;
    const struct sites *sites = &naming->model->sites;
    const struct calls_seen one = {.count = 1}, time = {.timed.sum_ns = PROBE_NS};
    naming->source = (uint32_t)BUFFER_COUNT(&naming->paths->callers, struct caller);
    struct caller *caller = MUST_PUSH(&naming->paths->callers, struct caller);
    if (!has_calls)
        return;
    *caller = (struct caller){naming->rows[group],
                              .mean_ns = estimate_calls(catalog, sites, sighting, group, &one).ns};
    estimate_shares(catalog, sites, sighting, group, &one, take_share_of_call, naming);
    estimate_shares(catalog, sites, sighting, group, &time, take_share_of_time, naming);
}

static void take_share_of_idle(void *context, const struct share *share)
{
    struct naming *naming = context;
    struct path path = {place_of(naming, share->stack, naming->charge->stack),
                        .what = naming->charge->doing};
    *MUST_PUSH(&naming->paths->idle_weights, struct weight) =
        (struct weight){(uint32_t)naming->paths->idle_count, path_position(&naming->idle, path),
                        .part = share->fraction};
}

// It frees the list, and returns its length.
static size_t print_paths(struct json *json, const char *key, struct path_list *list)
{
    size_t count = list->positions.count;
    json_array(json, key);
    BUFFER_FOR_EACH(const struct path, path, &list->each)
        print_numbers(json, NULL, (uint64_t[]){path->place, path->what, path->is_in_graph}, 3);
    json_end(json);
    buffer_free(&list->each);
    map_free(&list->positions);
    return count;
}

void paths_name(struct paths *paths, struct names *names, const struct model *model,
                const struct charges *charges, const uint32_t *rows)
{
    struct naming naming = {paths, names, model, .rows = rows};
    const struct sites *sites = &model->sites;
    struct json *json = &names->json;
    json_array(json, "places");
    BUFFER_FOR_EACH(const struct work_charge, charge, &charges->of_sightings) {
        uint32_t number = (uint32_t)++paths->sighting_count;
        add_caller(&naming, number, sites_site(sites, sites_sighting(sites, number)->site)->group,
                   charge->calls.count);
    }
    uint32_t group = 0;
    BUFFER_FOR_EACH(const struct work_charge, charge, &charges->of_groups)
        add_caller(&naming, 0, group++, charge->calls.count);
    BUFFER_FOR_EACH(const struct idle_charge, charge, &charges->of_samples) {
        naming.charge = charge;
        idle_charge_share(charge, model, take_share_of_idle, &naming);
        paths->idle_count++;
    }
    json_end(json);
    paths->work_paths = print_paths(json, "paths", &naming.work);
    paths->idle_paths = print_paths(json, "idle_paths", &naming.idle);
    json_array(json, "doings");
    for (enum doing doing = 0; doing < DOING_COUNT; doing++)
        json_text(json, NULL, doing_texts[doing]);
    json_end(json);
    map_free(&naming.places);
    map_free(&naming.places_by_stack);
}

struct caller_sums {
    uint64_t count, timed, timed_ns, ran_ns;
};

struct path_sums {
    double count, ns, ran_ns;
};

static void print_work(struct json *json, const struct paths *paths,
                       const struct caller_sums *of_callers, uint64_t *ran_ns)
{
    const struct caller *callers = BUFFER_ITEMS(&paths->callers, struct caller);
    struct path_sums *sums = zeros(paths->work_paths, sizeof *sums);
    BUFFER_FOR_EACH(const struct weight, weight, &paths->work_weights) {
        const struct caller *caller = &callers[weight->source];
        const struct caller_sums *calls = &of_callers[weight->source];
        double count = (double)calls->count,
               usual_ns = fmax(fmax(caller->mean_ns, caller->nodes_ns), 1);
        double ns = estimate_total_ns(calls->count, calls->timed, calls->timed_ns, caller->mean_ns);
        double ran = (double)calls->ran_ns / usual_ns *
                     (weight->node_ns + weight->part * (usual_ns - caller->nodes_ns));
        sums[weight->path].count += count * weight->count;
        sums[weight->path].ns +=
            count * weight->node_ns + weight->part * fmax(0, ns - count * caller->nodes_ns);
        sums[weight->path].ran_ns += ran;
        ran_ns[weight->row] += weight->node_ns > 0 ? totals_whole(ran) : 0;
    }
    for (size_t i = 0; i < BUFFER_COUNT(&paths->callers, struct caller); i++)
        ran_ns[callers[i].row] += of_callers[i].ran_ns;
    json_array(json, "paths");
    for (size_t i = 0; i < paths->work_paths; i++)
        if (sums[i].count > 0 || sums[i].ran_ns > 0)
            print_numbers(json, NULL,
                          (uint64_t[]){i, totals_whole(sums[i].ns), totals_whole(sums[i].ran_ns),
                                       totals_whole(sums[i].count)},
                          4);
    json_end(json);
    free(sums);
}

void paths_print_window(struct json *json, const struct paths *paths, const struct cells *cells,
                        const struct window *window, uint64_t *ran_ns)
{
    struct caller_sums *callers =
        zeros(BUFFER_COUNT(&paths->callers, struct caller), sizeof *callers);
    uint64_t *charged_ns = zeros(paths->idle_count, sizeof(uint64_t)),
             *idle_ns = zeros(paths->idle_paths, sizeof(uint64_t));
    BUFFER_FOR_EACH(const struct cell, cell, &cells->all) {
        struct cell_key key = cell->key;
        if (key.bin < window->first_bin || key.bin >= window->end_bin)
            continue;
        size_t caller = key.row + (key.detail & OF_GROUP ? paths->sighting_count : 0);
        if (key.kind == CELL_IDLE) {
            charged_ns[key.row] += cell->sum;
        } else if (key.kind == CELL_RAN) {
            callers[caller].ran_ns += cell->sum;
        } else if (key.kind == CELL_PLACED) {
            callers[caller].count += cell->count;
            callers[caller].timed += key.detail & WAS_TIMED ? cell->count : 0;
            callers[caller].timed_ns += cell->sum;
        }
    }
    print_work(json, paths, callers, ran_ns);
    BUFFER_FOR_EACH(const struct weight, weight, &paths->idle_weights)
        idle_ns[weight->path] += totals_whole(weight->part * (double)charged_ns[weight->source]);
    print_sparse(json, "idle", idle_ns, paths->idle_paths);
    free(charged_ns);
    free(callers);
}

void paths_free(struct paths *paths)
{
    buffer_free(&paths->callers);
    buffer_free(&paths->work_weights);
    buffer_free(&paths->idle_weights);
}
