#include "analysis/time/flame.h"

enum {
    MAX_TIPS = 1 << 20,
    MAX_DEPTH = 1024 + 3
};

struct tip {
    const char *call, *kernel;
    uint32_t stack, range;
    uint32_t sighting, group;
    struct calls_seen calls;
    uint64_t host_ns, unfreed_bytes;
};

static uint64_t tip_position(struct flame *flame, struct tip tip)
{
    if (flame->tip_positions.count >= MAX_TIPS)
        tip.stack = tip.range = tip.sighting = 0;
    uint64_t key = hash_text((const char *)&tip, offsetof(struct tip, calls));
    if (!map_get(&flame->tip_positions, key)) {
        *(struct tip *)must_push(&flame->tips, sizeof tip) = tip;
        must_put(&flame->tip_positions, key, flame->tip_positions.count + 1);
    }
    return map_get(&flame->tip_positions, key);
}

static void take_event(void *state, const struct model *model, const struct activity *activity)
{
    struct flame *flame = state;
    const struct event *call = activity->event;
    if (call->kind != EVENT_OF_CALL)
        return;
    bool is_kernel = event_has_effect(call, EFFECT_BIT(ENQUEUES_KERNEL));
    bool is_work = event_has_effect(call, WORK_EFFECTS);
    uint64_t position =
        tip_position(flame, (struct tip){catalog_row(model->catalog, TABLE_CALLS, call->row)->name,
                                         is_kernel ? activity->name : NULL, call->stack,
                                         call->stack ? 0 : activity->range, activity->sighting,
                                         .group = is_work ? call->group : NO_GROUP});
    struct tip *tip = &BUFFER_ITEMS(&flame->tips, struct tip)[position - 1];
    calls_seen_take(&tip->calls, is_work ? activity->timing : NULL);
    tip->host_ns += event_ns(call);
}

static uint32_t frame_position(struct flame *flame, const char *function, const char *file,
                               uint64_t line)
{
    struct flame_frame frame = {set_add_text(&flame->texts, function, strlen(function)),
                                set_add_text(&flame->texts, file, strlen(file)), line};
    uint64_t key = hash_text((const char *)&frame, sizeof frame);
    if (!map_get(&flame->frame_positions, key)) {
        *(struct flame_frame *)must_push(&flame->frames, sizeof frame) = frame;
        must_put(&flame->frame_positions, key, flame->frame_positions.count + 1);
    }
    return (uint32_t)map_get(&flame->frame_positions, key) - 1;
}

struct branch {
    struct flame *flame;
    const struct model *model;
    const struct tip *tip;
};

static void add_path(void *context, const struct share *share)
{
    struct flame *flame = ((struct branch *)context)->flame;
    const struct model *model = ((struct branch *)context)->model;
    const struct tip *tip = ((struct branch *)context)->tip;
    uint32_t frames[MAX_DEPTH];
    size_t depth = 0;
    const char *work =
        share->nodes ? catalog_group_row(model->catalog, share->nodes->group)->name : tip->kernel;
    if (work)
        frames[depth++] = frame_position(flame, work, "", 0);
    frames[depth++] = frame_position(flame, tip->call, "", 0);
    const struct stack *stack =
        stacks_resolve(model->stacks, share->nodes || !tip->stack ? share->stack : tip->stack);
    for (size_t i = 0; i < stack->count && depth + 1 < MAX_DEPTH; i++)
        frames[depth++] = frame_position(flame, stack->frames[i]->function, stack->frames[i]->file,
                                         stack->frames[i]->line);
    if (tip->range && !stack->count)
        frames[depth++] = frame_position(
            flame, catalog_row(model->catalog, TABLE_RANGES, tip->range - 1)->name, "", 0);
    const uint32_t *list =
        set_add(&flame->lists, frames, depth * sizeof *frames, depth * sizeof *frames);
    if (!map_get(&flame->path_positions, (uintptr_t)list)) {
        *(struct flame_path *)must_push(&flame->paths, sizeof(struct flame_path)) =
            (struct flame_path){list, .depth = depth};
        must_put(&flame->path_positions, (uintptr_t)list, flame->path_positions.count + 1);
    }
    struct flame_path *path = &BUFFER_ITEMS(
        &flame->paths, struct flame_path)[map_get(&flame->path_positions, (uintptr_t)list) - 1];
    path->weights[WEIGHT_CALLS] += share->fraction * (double)tip->calls.count;
    path->weights[WEIGHT_HOST_NS] += share->fraction * (double)tip->host_ns;
    path->weights[WEIGHT_DEVICE_NS] += share->ns;
    path->weights[WEIGHT_UNFREED_BYTES] += (double)tip->unfreed_bytes;
}

static void add_paths(struct flame *flame, const struct model *model, const struct tip *tip)
{
    estimate_shares(model->catalog, &model->sites, tip->sighting, tip->group, &tip->calls, add_path,
                    &(struct branch){flame, model, tip});
}

static void end_process(void *context, struct model *model)
{
    struct flame *flame = context;
    BUFFER_FOR_EACH(const struct tip, tip, &flame->tips)
        add_paths(flame, model, tip);
    const struct replay *replay = &flame->replay;
    BUFFER_FOR_EACH(const struct replayed_site, site, &replay->sites) {
        uint64_t bytes =
            kind_class(site->kind) == CLASS_MEMORY ? replay_select(replay, site).all.bytes : 0;
        if (bytes)
            add_paths(flame, model,
                      &(struct tip){site->call, .stack = (uint32_t)site->stack, .group = NO_GROUP,
                                    .unfreed_bytes = bytes});
    }
    buffer_free(&flame->tips);
    map_free(&flame->tip_positions);
}

void flame_add_passes(struct flame *flame, struct analysis *analysis)
{
    analysis_add_pass(analysis, replay_pass(&flame->replay));
    analysis_add_pass(
        analysis, (struct pass){flame, READS_EVERY_EVENT, .event = take_event, .end = end_process});
}

void flame_free(struct flame *flame)
{
    buffer_free(&flame->frames);
    buffer_free(&flame->paths);
    set_free(&flame->texts);
    set_free(&flame->lists);
    map_free(&flame->frame_positions);
    map_free(&flame->path_positions);
}
