// Shares a process's charges out among stacks, and sums those up by line, operator and the rest.
#include "analysis/time/charges.h"

#include "analysis/stacks/operators.h"
#include "analysis/stacks/owners.h"

#include <stdio.h>

// A row of this process, before its figures are rounded.
struct draft {
    uint64_t key;
    const char *name;
    const struct source_frame *line; // What the row is about, if that is no line of the user's.
    enum doing doing;
    enum obstacle obstacle;
    const struct stack *stack; // Of its costliest line.
    double shown_ns;
    double count, ns, backward_ns, variance, error_ns, idle_ns;
    bool is_unbounded;
};

struct drafting {
    const struct charges *charges;
    const struct model *model;
    enum grouping grouping;
    struct buffer drafts; // The first has all that has no such place.
    struct map positions, ns_of_lines;
    double total_ns;
    // What is being shared out.
    uint32_t group;
    const char *kernel;
    enum doing doing;
    double count, idle_ns;
};

static uint64_t key_of_text(const char *text)
{
    return hash_text(text, strlen(text));
}

// Without the folder, so that two checkouts of one program can be compared.
static uint64_t key_of_line(const struct source_frame *frame)
{
    if (!frame)
        return 0;
    return hash_integer(key_of_text(basename(frame->file)) + frame->line) +
           key_of_text(frame->function);
}

static const char *lasting(const struct drafting *drafting, const char *text)
{
    return set_add_text(&drafting->model->stacks->texts, text, strlen(text));
}

// Inductor's own kernels come from no operator, and torch.profiler lists them by name.
static const char *name_of_operator(const struct drafting *drafting, const struct stack *stack)
{
    struct operator_name name = operator_of(stack);
    if (name.text[0])
        return lasting(drafting, name.text);
    return after_prefix(drafting->kernel, "triton_") ? drafting->kernel : NULL;
}

static struct draft identify_layer(const struct drafting *drafting, const struct stack *stack)
{
    struct layer layer = layer_of(stack);
    if (!layer.forward)
        return (struct draft){0};
    const char *kept = lasting(drafting, layer_title(layer.forward).text);
    return (struct draft){key_of_text(kept) + key_of_line(layer.caller), kept,
                          .line = layer.caller};
}

// It has no name if the stack has no such place.
static struct draft identify(const struct drafting *drafting, const struct stack *stack)
{
    const struct source_frame *line = innermost_users_frame(stack);
    const char *name = line ? line->function : NULL;
    switch (drafting->grouping) {
    case BY_LINE:
        return (struct draft){key_of_line(line), .name = name};
    case BY_DOING:
        return (struct draft){key_of_line(line) + drafting->doing + 1,
                              line || drafting->doing ? name ?: "" : NULL,
                              .doing = drafting->doing};
    case BY_FUNCTION:
        return (struct draft){line ? hash_integer(key_of_text(line->file)) + key_of_text(name) +
                                         3 * key_of_text(line->class_name)
                                   : 0,
                              .name = name};
    case BY_LAYER:
        return identify_layer(drafting, stack);
    default:
        name =
            drafting->grouping == BY_KERNEL ? drafting->kernel : name_of_operator(drafting, stack);
        return (struct draft){name ? key_of_text(name) : 0, .name = name};
    }
}

static void add_to_draft(struct drafting *drafting, struct draft identity,
                         const struct stack *stack, const struct share *share)
{
    if (identity.name && !map_get(&drafting->positions, identity.key)) {
        *MUST_PUSH(&drafting->drafts, struct draft) = identity;
        must_put(&drafting->positions, identity.key, drafting->positions.count + 1);
    }
    struct draft *draft = &BUFFER_ITEMS(
        &drafting->drafts,
        struct draft)[identity.name ? map_get(&drafting->positions, identity.key) : 0];
    double idle_ns = share->fraction * drafting->idle_ns;
    draft->count += share->fraction * drafting->count + share->runs;
    draft->ns += share->ns;
    draft->backward_ns += stack_is_backward(stack) ? share->ns : 0;
    draft->variance += share->variance;
    draft->error_ns += share->error_ns;
    draft->idle_ns += idle_ns;
    draft->is_unbounded |= share->is_unbounded;

    uint64_t key = hash_integer(identity.key) + key_of_line(innermost_users_frame(stack));
    uint64_t ns = map_get(&drafting->ns_of_lines, key) + totals_whole(share->ns + idle_ns) + 1;
    must_put(&drafting->ns_of_lines, key, ns);
    draft->stack = (double)ns > draft->shown_ns ? stack : draft->stack;
    draft->shown_ns = (double)max_u64(ns, totals_whole(draft->shown_ns));
}

// A line that comes twice in one stack counts once.
static void add_to_source(struct drafting *drafting, const struct stack *stack,
                          const struct share *share)
{
    for (size_t i = first_frame_outside_compilers(stack); i < stack->count; i++) {
        const struct source_frame *frame = stack->frames[i];
        bool counts = strcmp(basename(frame->file), drafting->charges->source) == 0;
        for (size_t inner = 0; counts && inner < i; inner++)
            counts = stack->frames[inner]->file != frame->file ||
                     stack->frames[inner]->line != frame->line;
        if (counts)
            add_to_draft(drafting,
                         (struct draft){hash_integer(key_of_text(frame->file)) + frame->line,
                                        frame->file, .line = frame},
                         stack, share);
    }
}

static const char *name_of_work(const struct drafting *drafting, uint32_t group)
{
    const struct total *row = catalog_group_row(drafting->model->catalog, group);
    if (catalog_group(drafting->model->catalog, group)->table != TABLE_COPIES)
        return row->name;
    char name[64];
    snprintf(name, sizeof name, "Memcpy %.32s", row->name);
    return lasting(drafting, name);
}

static void take_share(void *context, const struct share *share)
{
    struct drafting *drafting = context;
    const struct stack *stack = stacks_resolve(drafting->model->stacks, share->stack);
    drafting->total_ns += share->ns;
    if (drafting->group != NO_GROUP)
        drafting->kernel =
            name_of_work(drafting, share->nodes ? share->nodes->group : drafting->group);
    if (drafting->grouping == BY_SOURCE)
        add_to_source(drafting, stack, share);
    else
        add_to_draft(drafting, identify(drafting, stack), stack, share);
}

// A sample has no operator and no kernel. Those get the gaps that come just before them.
static bool goes_by_samples(enum grouping grouping)
{
    return grouping != BY_OPERATOR && grouping != BY_KERNEL && grouping != BY_GRAPH;
}

static enum obstacle obstacle_of(const struct catalog *catalog, uint32_t group)
{
    const struct graph *graph = catalog_graph_of(catalog, group);
    enum obstacle given = catalog_group(catalog, group)->obstacle;
    if (!graph || obstacle_hides_counts(given))
        return given;
    struct buffer held = graphs_nodes_of(&catalog->graphs, graph);
    BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held)
        if (estimate_node_ns(catalog, nodes) > 0)
            return NO_OBSTACLE;
    return graph->count ? given ?: OBSTACLE_RARE : NO_OBSTACLE;
}

static void add_to_graph(struct drafting *drafting, struct share launches)
{
    const struct model *model = drafting->model;
    const struct graph *graph = catalog_graph_of(model->catalog, drafting->group);
    enum obstacle obstacle = obstacle_of(model->catalog, drafting->group);
    drafting->total_ns += launches.ns;
    if (!graph && !obstacle)
        return;
    const struct stack *stack = stacks_resolve(model->stacks, graph ? graph->stack : 0);
    struct place_frame frames[PLACE_FRAMES] = {0};
    place_frames_set(frames, stack);
    uint64_t key = obstacle + 1;
    for (size_t i = 0; i < PLACE_FRAMES; i++)
        key = hash_integer(key + frames[i].line) + key_of_text(basename(frames[i].file)) +
              key_of_text(frames[i].function);
    add_to_draft(drafting, (struct draft){key, NAME_OF_GRAPHS, .obstacle = obstacle}, stack,
                 &launches);
}

static void share_out_work(struct drafting *drafting, uint32_t sighting, uint32_t group,
                           const struct work_charge *charge)
{
    const struct model *model = drafting->model;
    if (!charge->calls.count || drafting->grouping == BY_DOING)
        return;
    drafting->group = group;
    drafting->count = (double)charge->calls.count;
    drafting->idle_ns = goes_by_samples(drafting->grouping) ? 0 : (double)charge->idle_ns;
    if (drafting->grouping == BY_GRAPH)
        add_to_graph(drafting, estimate_calls(model->catalog, &model->sites, sighting, group,
                                              &charge->calls));
    else
        estimate_shares(model->catalog, &model->sites, sighting, group, &charge->calls, take_share,
                        drafting);
}

static void share_out_idle(struct drafting *drafting, const struct idle_charge *idle)
{
    drafting->group = NO_GROUP;
    drafting->count = 0;
    drafting->idle_ns = idle->ns;
    drafting->doing = (enum doing)idle->doing;
    idle_charge_share(idle, drafting->model, take_share, drafting);
}

static struct hotspot finish_draft(const struct draft *draft)
{
    uint64_t noise_ns = totals_whole(estimate_bound_of_variance(draft->variance));
    struct hotspot row = {draft->key,
                          (char *)draft->name,
                          .shown_ns = totals_whole(draft->shown_ns),
                          .doing = draft->doing,
                          draft->obstacle,
                          .sums = {totals_whole(draft->count), totals_whole(draft->ns),
                                   totals_whole(draft->backward_ns), noise_ns,
                                   noise_ns + totals_whole(draft->error_ns), draft->is_unbounded,
                                   totals_whole(draft->idle_ns)}};
    if (draft->stack)
        place_frames_set(row.frames, draft->stack);
    place_frame_set(&row.caller, draft->line);
    return row;
}

void charges_conclude(const struct charges *charges, const struct model *model,
                      enum grouping grouping, struct hotspots *table)
{
    struct drafting drafting = {charges, model, .grouping = grouping};
    MUST_PUSH(&drafting.drafts, struct draft);
    uint32_t number = 0;
    BUFFER_FOR_EACH(const struct work_charge, charge, &charges->of_sightings) {
        const struct sighting *sighting = sites_sighting(&model->sites, ++number);
        share_out_work(&drafting, number, sites_site(&model->sites, sighting->site)->group, charge);
    }
    number = 0;
    BUFFER_FOR_EACH(const struct work_charge, charge, &charges->of_groups)
        share_out_work(&drafting, 0, number++, charge);
    BUFFER_FOR_EACH(const struct idle_charge, idle, &charges->of_samples)
        if (goes_by_samples(grouping))
            share_out_idle(&drafting, idle);
    BUFFER_FOR_EACH(const struct draft, draft, &drafting.drafts) {
        struct hotspot row = finish_draft(draft);
        if (row.name)
            hotspots_add_row(table, &row);
        else
            hotspots_add(table, &(struct hotspots){.rest = row.sums});
    }
    table->total_ns += totals_whole(drafting.total_ns);
    buffer_free(&drafting.drafts);
    map_free(&drafting.positions);
    map_free(&drafting.ns_of_lines);
}
