#include "analysis/endings/suspects.h"

#include <math.h>
#include <stdio.h>

// Launches of one kernel from one line.
struct candidate {
    const char *name;
    const struct stack *stack;
    double weight;
    uint64_t completed;
    enum novelty novelty;
    bool is_in_graph;
};

struct ranking {
    const struct model *model;
    const struct core_kernel *exact;
    bool is_assertion;
    struct map of_rows, of_groups, of_sites; // How many of each are unfinished.
    struct map site_counts;
    struct buffer candidates;
    struct map positions;
};

static bool has_any(const char *name, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

// Addresses that come from data go wrong at any step. A library's other kernels seldom do, and
// hardly any of them asserts.
static double prior_of(const struct ranking *ranking, uint32_t group)
{
    static const char *const indexing[] = {"index",     "gather",   "scatter",
                                           "embedding", "nll_loss", "multinomial",
                                           "assert",    "take_",    "cross_entropy"};
    static const char *const libraries[] = {"at::",  "cublas", "cudnn", "cutlass",
                                            "nvjet", "gemm",   "cub::", "nccl",
                                            "fmha",  "flash",  "cupy_", "fusion"};
    const struct catalog *catalog = ranking->model->catalog;
    const char *name = catalog_group_row(catalog, group)->name;
    if (catalog_group(catalog, group)->table != TABLE_KERNELS)
        return ranking->is_assertion ? 0 : 0.1;
    if (has_any(name, indexing, COUNT_OF(indexing)))
        return ranking->is_assertion ? 1000 : 30;
    if (has_any(name, libraries, COUNT_OF(libraries)))
        return ranking->is_assertion ? 0.02 : 1;
    return 30;
}

static void add(struct ranking *ranking, uint32_t group, uint32_t stack_id, struct candidate next)
{
    const struct model *model = ranking->model;
    next.name = catalog_group_row(model->catalog, group)->name;
    next.stack = stacks_resolve(model->stacks, stack_id);
    // Work is more often the victim of what came before it than the other way round.
    next.weight *= prior_of(ranking, group) / (1 + 0.02 * (double)ranking->positions.count);
    if (ranking->exact ? strcmp(next.name, ranking->exact->name) != 0 : next.weight <= 0)
        return;
    uint64_t key =
        hash_integer((uintptr_t)next.name) + (uintptr_t)innermost_users_frame(next.stack);
    struct candidate *known = must_row(&ranking->candidates, &ranking->positions, key, sizeof next);
    if (!known->name || next.weight > known->weight)
        *known = next;
}

static uint32_t site_of(const struct model *model, const struct queued_operation *operation)
{
    return operation->sighting ? sites_sighting(&model->sites, operation->sighting)->site : 0;
}

static uint64_t completed(uint64_t count, const struct map *unfinished, uint64_t key)
{
    return count - min_u64(count, map_get(unfinished, key));
}

// A graph's launches and those of its twin are two groups.
static uint64_t completed_in_group(const struct ranking *ranking, uint32_t group)
{
    const struct catalog *catalog = ranking->model->catalog;
    uint32_t graph = catalog_group(catalog, group)->graph;
    uint64_t count = 0;
    for (size_t i = graph ? 0 : group; i < (graph ? catalog_group_count(catalog) : group + 1); i++)
        if (catalog_group(catalog, i)->graph == graph)
            count += completed(catalog_group(catalog, i)->count, &ranking->of_groups, i);
    return count;
}

static void add_operation(struct ranking *ranking, const struct queued_operation *operation)
{
    const struct model *model = ranking->model;
    const struct total *row = catalog_group_row(model->catalog, operation->group);
    uint32_t site = site_of(model, operation);
    uint64_t of_kernel = completed(row->count + row->in_graphs, &ranking->of_rows, (uintptr_t)row),
             of_shape = completed_in_group(ranking, operation->group),
             of_place =
                 site ? completed(map_get(&ranking->site_counts, site), &ranking->of_sites, site)
                      : of_shape;
    struct candidate candidate = {.completed = of_shape};
    const struct graph *graph = catalog_graph_of(model->catalog, operation->group);
    struct buffer held = graphs_nodes_of(&model->catalog->graphs, graph);
    candidate.novelty = !of_shape ? (of_kernel && !graph ? NEW_SHAPE : NEW_KERNEL)
                                  : (of_place || graph ? NOTHING_NEW : NEW_PLACE);
    // A place is known by the calls before it, so anything new makes the next few new too.
    candidate.weight = fmax(1 / (1 + (double)of_shape), graph ? 0 : 0.02 / (1 + (double)of_place));
    candidate.is_in_graph = held.size;
    BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held)
        add(ranking, nodes->group, nodes->stack ?: graph->stack, candidate);
    if (!held.size)
        add(ranking, operation->group,
            operation->stack ?: sites_likeliest_stack(&model->sites, operation->sighting),
            candidate);
}

// For a core's kernel that the trace takes to have finished.
static void add_every_place(struct ranking *ranking)
{
    const struct model *model = ranking->model;
    const struct graphs *graphs = &model->catalog->graphs;
    BUFFER_FOR_EACH(const struct graph, graph, &graphs->each) {
        struct buffer held = graphs_nodes_of(graphs, graph);
        BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held)
            add(ranking, nodes->group, nodes->stack ?: graph->stack,
                (struct candidate){.weight = 1, .is_in_graph = true});
    }
    BUFFER_FOR_EACH(const struct sighting, sighting, &model->sites.sightings) {
        uint32_t group = sites_site(&model->sites, sighting->site)->group;
        if (group == NO_GROUP || !sighting->stack)
            continue;
        uint64_t launches = catalog_group(model->catalog, group)->count;
        add(ranking, group, sighting->stack,
            (struct candidate){.weight = 1 / (1 + (double)launches),
                               .completed = launches - (launches > 0)});
    }
}

static void count_in(struct map *counts, uint64_t key, uint64_t more)
{
    if (more)
        must_put(counts, key, map_get(counts, key) + more);
}

static int compare_candidates(const void *a, const void *b)
{
    const struct candidate *first = a, *second = b;
    return (first->weight < second->weight) - (first->weight > second->weight);
}

const struct stack *suspects_rank(const struct failures *failures, const struct model *model,
                                  const struct core_kernel *exact, struct finding *finding)
{
    struct ranking ranking = {model, exact,
                              .is_assertion = strcmp(failures->each[FAILED_ON_DEVICE].result ?: "",
                                                     "CUDA_ERROR_ASSERT") == 0};
    BUFFER_FOR_EACH(const struct sighting, sighting, &model->sites.sightings)
        count_in(&ranking.site_counts, sighting->site, sighting->calls.count);
    BUFFER_FOR_EACH(const struct queued_operation, operation, &failures->queued) {
        count_in(&ranking.of_rows, (uintptr_t)catalog_group_row(model->catalog, operation->group),
                 1);
        count_in(&ranking.of_groups, operation->group, 1);
        count_in(&ranking.of_sites, site_of(model, operation), 1);
    }
    BUFFER_FOR_EACH(const struct queued_operation, operation, &failures->queued)
        add_operation(&ranking, operation);
    if (exact && !ranking.candidates.size)
        add_every_place(&ranking);
    BUFFER_SORT(&ranking.candidates, struct candidate, compare_candidates);
    const struct candidate *all = BUFFER_ITEMS(&ranking.candidates, struct candidate);
    finding->suspect_count = BUFFER_COUNT(&ranking.candidates, struct candidate);
    for (size_t i = 0; i < finding->suspect_count && i < MOST_SUSPECTS; i++) {
        struct suspect *suspect = &finding->suspects[i];
        snprintf(suspect->name, sizeof suspect->name, "%s", all[i].name);
        place_frames_set(suspect->frames, all[i].stack);
        suspect->completed = all[i].completed;
        suspect->novelty = all[i].novelty;
        suspect->is_in_graph = all[i].is_in_graph;
    }
    const struct stack *first = finding->suspect_count ? all->stack : NULL;
    struct map *maps[] = {&ranking.of_rows, &ranking.of_groups, &ranking.of_sites,
                          &ranking.site_counts, &ranking.positions};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    buffer_free(&ranking.candidates);
    return first;
}
