// Sums an executable graph's nodes up for the trace, and says whether they allow a twin.
#include "preload/sources/graphs/contents.h"

#include <stdatomic.h>

enum {
    MAX_NAMES = 128
};

// Names and stacks share the arena. Past the first limit outlines have no stacks or shapes, and so
// mostly repeat.
#define BYTES_WITH_DETAIL (4 * MIB)
#define MOST_BYTES (8 * MIB)

static _Atomic size_t bytes_taken;

struct census {
    size_t count;
    struct {
        name_id name;
        uint32_t nodes;
    } rows[MAX_NAMES + 1];
};

static void count_node(struct census *census, name_id name)
{
    size_t row = 0;
    while (row < census->count && row < MAX_NAMES && census->rows[row].name != name)
        row++;
    census->count = max_u64(census->count, row + 1);
    census->rows[row].name = row < MAX_NAMES ? name : names_add("(others)");
    census->rows[row].nodes++;
}

// Zero if they are new, and outlines have taken that much.
static arena_id keep(const void *bytes, size_t size, size_t limit)
{
    arena_id id = intern(bytes, size, 0);
    if (id || bytes_taken >= limit)
        return id;
    bytes_taken += size;
    return intern(bytes, size, SIZE_MAX);
}

static name_id take_census(const struct contents *contents)
{
    static const char *const types[] = {"(unnamed)",         "Memcpy",       "Memset",
                                        "Host function",     "Child graph",  "Empty",
                                        "Event wait",        "Event record", "Semaphore signal",
                                        "Semaphore wait",    "Allocation",   "Free",
                                        "Memory operations", "Conditional",  "(unknown)"};
    struct census census = {0};
    BUFFER_FOR_EACH(const struct node, node, &contents->nodes)
        if (node->listed.type != NODE_CHILD_GRAPH && !node->is_disabled)
            count_node(&census, node->work.row.name ?: names_add(types[node->listed.type]));
    struct buffer text = {0};
    for (size_t row = 0; row < census.count; row++)
        buffer_printf(&text, "%u*%u ", census.rows[row].name, census.rows[row].nodes);
    name_id name = keep(text.size ? text.data : (const void *)"", text.size, MOST_BYTES);
    buffer_free(&text);
    return name;
}

static arena_id intern_outline(const struct contents *contents, name_id census, bool has_detail)
{
    struct buffer bytes = {0};
    struct map positions = {0};
    struct outline head = {contents->stack, census,
                           .shapes = has_detail ? (uint32_t)contents->shapes : 0};
    buffer_append(&bytes, &head, sizeof head);
    BUFFER_FOR_EACH(const struct node, node, &contents->nodes) {
        struct outline_row row = node->work.row;
        if (!row.count || node->is_disabled || bytes.failed)
            continue;
        head.runs++;
        row.stack = has_detail ? row.stack : 0;
        uint64_t key = hash_text((const char *)&row, sizeof row), at = map_get(&positions, key);
        if (at) {
            ((struct outline *)(void *)bytes.data)->rows[at - 1].count++;
        } else {
            buffer_append(&bytes, &row, sizeof row);
            map_put(&positions, key, ++head.row_count);
        }
    }
    arena_id id = 0;
    if (!bytes.failed) {
        memcpy(bytes.data, &head, sizeof head);
        id = keep(bytes.data, bytes.size, has_detail ? BYTES_WITH_DETAIL : MOST_BYTES);
    }
    buffer_free(&bytes);
    map_free(&positions);
    return id;
}

// A rank that ran a slower copy of such a kernel's graph would hold up the others.
static bool is_collective(name_id kernel)
{
    static const char *const words[] = {"nccl",         "nvshmem",   "deep_ep",    "multimem",
                                        "cross_device", "allreduce", "all_reduce", "allgather",
                                        "all_gather",   "alltoall",  "all_to_all", "reduce_scatter",
                                        "reducescatter"};
    static _Atomic name_id harmless[1024];
    _Atomic name_id *known = &harmless[hash_integer(kernel) % COUNT_OF(harmless)];
    for (size_t i = 0; *known != kernel && i < COUNT_OF(words); i++)
        if (strcasestr(names_text(kernel), words[i]))
            return true;
    *known = kernel;
    return false;
}

static enum obstacle obstacle_of(const struct node *node)
{
    switch (node->listed.type) {
    case NODE_KERNEL:
        return node->collectives || (node->work.row.name && is_collective(node->work.row.name))
                   ? OBSTACLE_COLLECTIVES
                   : NO_OBSTACLE;
    case NODE_COPY ... NODE_RECORD:
        return NO_OBSTACLE;
    case NODE_ALLOCATES:
    case NODE_FREES:
        return OBSTACLE_MEMORY_NODES;
    case NODE_CONDITIONAL:
        return OBSTACLE_CONDITIONAL;
    default:
        return OBSTACLE_SIGNALS;
    }
}

void contents_outline(struct contents *contents)
{
    if (!contents->is_outlined && !contents->is_unknown) {
        name_id census = take_census(contents);
        contents->outline =
            intern_outline(contents, census, true) ?: intern_outline(contents, census, false);
        contents->is_unknown = !contents->outline;
        contents->is_outlined = true;
        contents->obstacle =
            contents->is_controlled_by_device ? OBSTACLE_DEVICE_CONTROL : NO_OBSTACLE;
        contents->collectives.size = 0;
        BUFFER_FOR_EACH(const struct node, node, &contents->nodes) {
            if (node->collectives && !node->is_disabled)
                collectives_list(&contents->collectives, node->collectives, node->work.row.stack);
            enum obstacle own = obstacle_of(node);
            if (own && (!contents->obstacle || own < contents->obstacle))
                contents->obstacle = own;
        }
    }
    if (contents->is_unknown) {
        contents->outline = 0;
        contents->obstacle = OBSTACLE_UNSEEN;
    }
}
