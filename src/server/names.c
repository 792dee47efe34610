// All that is the same for every window of a process: names, stacks, the peak, and the leaks.
#include "output/json.h"
#include "output/short_names.h"
#include "output/table.h"
#include "server/view.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NAME_WIDTH = 110,
    LONGEST_NAME = 1000,
    MOST_LEAKS = 300
};

struct view_names {
    struct json json;
    struct buffer frames; // Of pointers.
    struct map frame_positions;
};

static void print_short(struct json *json, const char *key, const char *name, size_t width)
{
    char *text = short_name(name, width);
    json_text_if_any(json, key, text);
    free(text);
}

// Outermost first, as positions among the frames.
static void print_stack(struct view_names *names, const struct stack *stack)
{
    struct json *json = &names->json;
    json_array(json, "stack");
    for (size_t i = stack->count; i-- > 0;) {
        const struct source_frame *frame = stack->frames[i];
        if (frame_is_plumbing(frame) && !frame->is_users)
            continue;
        if (!map_get(&names->frame_positions, (uintptr_t)frame)) {
            *(const void **)must_push(&names->frames, sizeof(void *)) = frame;
            must_put(&names->frame_positions, (uintptr_t)frame, names->frame_positions.count + 1);
        }
        json_number(json, NULL, map_get(&names->frame_positions, (uintptr_t)frame) - 1);
    }
    json_end(json);
}

static void print_rows(struct json *json, struct viewed_process *process,
                       const struct catalog *catalog)
{
    static const char *const kinds[TABLE_COUNT] = {
        [TABLE_KERNELS] = "kernel", [TABLE_COPIES] = "copy", [TABLE_OTHER_WORK] = "other"};
    const struct totals *tables = catalog->tables;
    json_array(json, "calls");
    BUFFER_FOR_EACH(const struct total, row, &tables[TABLE_CALLS].rows) {
        process->call_rows++;
        json_text(json, NULL, row->name);
    }
    json_end(json);
    json_array(json, "work");
    size_t firsts[TABLE_COUNT] = {0};
    for (enum table table = TABLE_KERNELS; table <= TABLE_OTHER_WORK; table++) {
        firsts[table] = process->work_rows;
        BUFFER_FOR_EACH(const struct total, row, &tables[table].rows) {
            process->work_rows++;
            json_object(json, NULL);
            json_text(json, "kind", kinds[table]);
            print_short(json, "name", row->name, LONGEST_NAME);
            print_short(json, "short", row->name, NAME_WIDTH);
            json_end(json);
        }
    }
    json_end(json);
    for (size_t i = 0; i < catalog_group_count(catalog); i++) {
        const struct work_group *group = catalog_group(catalog, i);
        *MUST_PUSH(&process->groups, struct viewed_group) = (struct viewed_group){
            (uint32_t)(firsts[group->table] + group->row), estimate_one(catalog, i).ns,
            catalog_group_row(catalog, i)->is_collective};
        struct buffer held = graphs_nodes_of(&catalog->graphs, catalog_graph_of(catalog, i));
        BUFFER_FOR_EACH(const struct graph_nodes, nodes, &held)
            *MUST_PUSH(&process->nodes, struct viewed_nodes) =
                (struct viewed_nodes){(uint32_t)i, nodes->group, nodes->count};
    }
}

static void print_failures(struct view_names *names, const struct viewed_process *process,
                           const struct model *model)
{
    struct json *json = &names->json;
    uint64_t *keys = must_have(calloc(process->failure_count + 1, sizeof *keys));
    for (size_t i = 0; i < process->failures.capacity; i++)
        keys[process->failures.entries[i].value] = process->failures.entries[i].key;
    json_array(json, "failures");
    for (size_t i = 1; i <= process->failure_count; i++) {
        const struct total *row = catalog_row(model->catalog, TABLE_ERRORS, keys[i] >> 32);
        json_object(json, NULL);
        json_text(json, "call", row->name);
        json_text_if_any(json, "result", row->detail);
        print_stack(names, stacks_resolve(model->stacks, (uint32_t)keys[i]));
        json_end(json);
    }
    json_end(json);
    free(keys);
}

static bool holds_memory(enum memory_kind kind)
{
    return kind_class(kind) == CLASS_MEMORY || kind == KIND_tensor;
}

// It is weighed by all that it ever held at the peak and at the end.
static void add_owner(struct totals *owners, const char *name, uint64_t bytes)
{
    totals_row(owners, name, "")->count += bytes + 1;
}

static const char *owner_name(const struct leaks *leaks, const struct viewed_site *viewed,
                              const struct replayed_site *site)
{
    const struct stack *stack = stacks_resolve(leaks->stacks, site->stack);
    const struct source_frame *frame = innermost_users_frame(stack);
    struct owner owner = owner_of(stack);
    char name[300];
    if (viewed->is_cache)
        return "The framework's pool, beyond its tensors";
    if (site->is_rest)
        return "Tensors that were not sampled";
    if (frame && frame->file[0])
        snprintf(name, sizeof name, "%.200s:%" PRIu64, basename(frame->file), frame->line);
    else
        snprintf(name, sizeof name, "%.200s", frame ? frame->function : owner.name);
    return name[0] ? set_add_text(&leaks->stacks->texts, name, sizeof name) : "(unknown)";
}

static void print_memory(struct view_names *names, struct viewed_process *process,
                         const struct leaks *leaks)
{
    struct json *json = &names->json;
    const struct replay *replay = &leaks->replay;
    struct totals owners = {0};
    process->has_tensors = replay->tensors.peak_bytes > 0;
    json_number(json, "peak_ns",
                max_u64((process->has_tensors ? &replay->tensors : &replay->allocations)->peak_ns,
                        process->start_ns) -
                    process->start_ns);
    json_object(json, "sites");
    for (size_t id = 0; id < replay_site_count(replay); id++) {
        const struct replayed_site *site = replay_site(replay, id);
        struct viewed_site *viewed = must_push(&process->sites, sizeof *viewed);
        *viewed = (struct viewed_site){NO_OWNER, site->is_cache && process->has_tensors,
                                       site->kind == KIND_tensor};
        if (!site->is_defined || !holds_memory(site->kind))
            continue;
        uint64_t at_peak = site_at_peak(replay, site).bytes,
                 unfreed = replay_select(replay, site).all.bytes;
        add_owner(&owners, owner_name(leaks, viewed, site),
                  viewed->is_cache ? 0 : at_peak + unfreed);
        viewed->owner = MEMORY_OWNERS;
        if (viewed->is_cache)
            continue;
        json_object(json, cell_printf("%zu", id).text);
        json_text(json, "kind", kind_name(site->kind));
        json_text_if_any(json, "call", site->call);
        json_number(json, "at_peak", at_peak);
        json_number(json, "at_end", unfreed);
        print_stack(names, stacks_resolve(leaks->stacks, site->stack));
        json_end(json);
    }
    if (process->has_tensors)
        add_owner(
            &owners,
            owner_name(leaks, &(struct viewed_site){.is_cache = true}, replay_site(replay, 0)),
            UINT64_MAX / 2);
    totals_sort(&owners);
    json_end(json);
    json_array(json, "owners");
    for (size_t i = 0; i < totals_count(&owners) && i <= MEMORY_OWNERS; i++) {
        const char *name = i < MEMORY_OWNERS ? totals_at(&owners, i)->name : "All others";
        json_text(json, NULL, name);
        for (size_t id = 0; id < replay_site_count(replay); id++) {
            struct viewed_site *viewed = &BUFFER_ITEMS(&process->sites, struct viewed_site)[id];
            if (viewed->owner == MEMORY_OWNERS &&
                strcmp(owner_name(leaks, viewed, replay_site(replay, id)), name) == 0)
                viewed->owner = (uint8_t)i;
        }
    }
    json_end(json);
    totals_free(&owners);
}

static void print_leaks(struct view_names *names, const struct leaks *leaks)
{
    struct json *json = &names->json;
    size_t shown = 0;
    json_array(json, "leaks");
    BUFFER_FOR_EACH(const struct leak, leak, &leaks->rows) {
        if (!holds_memory(leak->kind) || leak->is_cache || shown++ >= MOST_LEAKS)
            continue;
        json_object(json, NULL);
        json_text(json, "kind", kind_name(leak->kind));
        json_number(json, "bytes", leak->amount.all.bytes);
        json_number(json, "count", leak->amount.all.count);
        json_text_if_any(json, "owner", leak->owner.name);
        json_flag(json, "kept", leak->is_kept && !leak->is_pooled);
        json_flag(json, "sampled", leak->unsampled_bytes);
        json_flag(json, "growing", leak->is_growing);
        print_stack(names, leak->stack);
        json_end(json);
    }
    json_end(json);
}

static void print_frames(struct view_names *names)
{
    struct json *json = &names->json;
    json_array(json, "frames");
    for (size_t i = 0; i < BUFFER_COUNT(&names->frames, void *); i++) {
        const struct source_frame *frame =
            BUFFER_ITEMS(&names->frames, const struct source_frame *)[i];
        json_object(json, NULL);
        json_number(json, "line", frame->line);
        print_short(json, "function", frame->function, NAME_WIDTH);
        json_text_if_any(json, "file", frame->file[0] ? frame->file : basename(frame->module));
        json_flag(json, "user", frame->is_users);
        json_flag(json, "python", frame->kind == FRAME_PYTHON);
        json_end(json);
    }
    json_end(json);
}

void view_name_all(struct viewed_process *process, const struct model *model,
                   const struct leaks *leaks)
{
    struct view_names names = {
        .json = {.file = must_have(open_memstream(&process->names, &process->names_size)),
                 .is_compact = true}};
    json_object(&names.json, NULL);
    print_rows(&names.json, process, model->catalog);
    print_failures(&names, process, model);
    print_memory(&names, process, leaks);
    print_leaks(&names, leaks);
    print_frames(&names);
    json_end(&names.json);
    if (fclose(names.json.file) != 0)
        out_of_memory();
    buffer_free(&names.frames);
    map_free(&names.frame_positions);
}
