#include "preload/sources/graphs/twin.h"

#include "base/memory.h"
#include "preload/driver/driver.h"

#define MOST_DEVICE_BYTES (32 * MIB)
#define LEAST_FREE_BYTES (512 * MIB)
enum {
    // With its mark. A twin of 193 kernels took 2 MiB on an H200.
    USUAL_NODE_BYTES = 11 * 1024,
    // Clones take the host's memory.
    MOST_CLONED_NODES = 100000
};

// CUgraphEdgeData. All zeros is a plain edge.
typedef uint64_t edge_data;

static _Atomic uint64_t device_bytes, cloned_nodes;

static struct listed_node *copy_at(const struct twin *twin, size_t position)
{
    return &BUFFER_ITEMS(&twin->nodes, struct listed_node)[position];
}

static size_t count_of(const struct twin *twin)
{
    return BUFFER_COUNT(&twin->nodes, struct listed_node);
}

static bool matches(const struct twin *twin, const struct contents *contents)
{
    bool is_same = count_of(twin) == contents_count(contents);
    for (size_t i = 0; is_same && i < count_of(twin); i++)
        is_same =
            copy_at(twin, i)->type == contents_node(contents, i)->listed.type &&
            node_work_read(copy_at(twin, i)).row.name == contents_node(contents, i)->work.row.name;
    return is_same;
}

void twin_pair_nodes(const struct twin *twin, struct contents *contents)
{
    for (size_t i = 0; i < count_of(twin); i++) {
        struct node *node = contents_node(contents, i);
        uint64_t copy = 0;
        node->is_paired = !node->listed.depth && node->work.row.count &&
                          DRIVER(cuGraphNodeFindInClone, &copy, node->listed.handle, twin->graph) ==
                              CUDA_SUCCESS &&
                          copy == copy_at(twin, i)->handle;
    }
}

uint64_t twin_copy_of(const struct twin *twin, const struct contents *contents,
                      const struct node *node)
{
    return node->is_paired ? copy_at(twin, (size_t)(node - contents_node(contents, 0)))->handle : 0;
}

enum obstacle twin_clone(struct twin *twin, const struct contents *contents, uint64_t graph)
{
    if (cloned_nodes + contents_count(contents) > MOST_CLONED_NODES ||
        contents_count(contents) * USUAL_NODE_BYTES > MOST_DEVICE_BYTES)
        return OBSTACLE_ROOM;
    if (DRIVER(cuGraphClone, &twin->graph, graph) != CUDA_SUCCESS) {
        twin->graph = 0;
        return OBSTACLE_DRIVER;
    }
    bool is_listed = graph_nodes_list(twin->graph, &twin->nodes);
    cloned_nodes += count_of(twin);
    return is_listed && matches(twin, contents) ? NO_OBSTACLE : OBSTACLE_DRIVER;
}

struct wiring {
    struct twin *twin;
    struct map marks_of_nodes;
    uint64_t *mark_nodes;
    bool *has_predecessor;
    uint32_t next_start;
};

static bool order(struct wiring *wiring, uint32_t before, uint32_t after)
{
    struct buffer *pairs = &wiring->twin->marks->order;
    buffer_append(pairs, &(struct mark_order){before, after}, sizeof(struct mark_order));
    wiring->has_predecessor[after] = true;
    return !pairs->failed;
}

// `node` is zero for a mark that follows nothing.
static bool add_mark(struct wiring *wiring, uint64_t graph, uint64_t node, uint32_t position)
{
    return DRIVER_WIDE(cuGraphAddEventRecordNode, (uintptr_t)&wiring->mark_nodes[position], graph,
                       node ? (uintptr_t)&node : 0, node != 0,
                       mark_at(wiring->twin->marks, position)->event) == CUDA_SUCCESS;
}

static bool put_after_mark(struct wiring *wiring, uint64_t graph, uint32_t mark, uint64_t node)
{
    return DRIVER(cuGraphAddDependencies, graph, &wiring->mark_nodes[mark], &node, 1) ==
           CUDA_SUCCESS;
}

// The first version of the call fails if it would leave out an edge's data.
static bool list_edges(uint64_t graph, uint64_t *from, uint64_t *to, edge_data *data, size_t *count)
{
    int result = DRIVER_WIDE(cuGraphGetEdges_v2, graph, (uintptr_t)from, (uintptr_t)to,
                             (uintptr_t)data, (uintptr_t)count);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        result = DRIVER(cuGraphGetEdges, graph, from, to, count);
    return result == CUDA_SUCCESS;
}

// A plain edge goes through the mark of the node that it leaves. A programmatic one stays as it is,
// so that mark holds nothing up, and only shares out the time of the chain.
static bool reroute(struct wiring *wiring, uint64_t graph, uint64_t from, uint64_t to,
                    edge_data data)
{
    uint32_t before = (uint32_t)map_get(&wiring->marks_of_nodes, from),
             after = (uint32_t)map_get(&wiring->marks_of_nodes, to);
    mark_at(wiring->twin->marks, after)->overlaps |= data != 0;
    return before && after && order(wiring, before, after) &&
           (data || (DRIVER(cuGraphRemoveDependencies, graph, &from, &to, 1) == CUDA_SUCCESS &&
                     put_after_mark(wiring, graph, before, to)));
}

// Its nodes are those of the twin's, from `first` on, that name it as their graph.
static bool wire_graph(struct wiring *wiring, size_t first, uint32_t start)
{
    const struct twin *twin = wiring->twin;
    uint64_t graph = copy_at(twin, first)->graph;
    size_t count = 0, end = first;
    while (end < count_of(twin) && copy_at(twin, end)->depth >= copy_at(twin, first)->depth)
        end++;
    bool is_good = list_edges(graph, NULL, NULL, NULL, &count);
    uint64_t *edges = memory_zeroed(3 * count * sizeof *edges);
    is_good =
        is_good && edges &&
        (!count || list_edges(graph, edges, edges + count, edges + 2 * count, &(size_t){count})) &&
        add_mark(wiring, graph, 0, start);
    for (size_t i = first; is_good && i < end; i++)
        if (copy_at(twin, i)->graph == graph)
            is_good = add_mark(wiring, graph, copy_at(twin, i)->handle, (uint32_t)i + 1);
    for (size_t i = 0; is_good && i < count; i++)
        is_good = reroute(wiring, graph, edges[i], edges[count + i], edges[2 * count + i]);
    for (size_t i = first; is_good && i < end; i++)
        if (copy_at(twin, i)->graph == graph && !wiring->has_predecessor[i + 1])
            is_good = order(wiring, start, (uint32_t)i + 1) &&
                      put_after_mark(wiring, graph, start, copy_at(twin, i)->handle);
    memory_free(edges);
    return is_good;
}

static bool starts_graph(const struct twin *twin, size_t position)
{
    return !position || copy_at(twin, position)->depth > copy_at(twin, position - 1)->depth;
}

static bool wire(struct twin *twin)
{
    size_t marks = count_of(twin);
    for (size_t i = 0; i < count_of(twin); i++)
        marks += starts_graph(twin, i);
    struct wiring wiring = {twin, .mark_nodes = memory_zeroed(marks * sizeof(uint64_t)),
                            memory_zeroed(marks), (uint32_t)count_of(twin) + 1};
    bool is_good =
        wiring.mark_nodes && wiring.has_predecessor && marks_create_events(twin->marks, marks);
    for (size_t i = 0; is_good && i < count_of(twin); i++)
        is_good = map_put(&wiring.marks_of_nodes, copy_at(twin, i)->handle, i + 1);
    for (size_t i = 0; is_good && i < count_of(twin); i++)
        if (starts_graph(twin, i))
            is_good = wire_graph(&wiring, i, i ? wiring.next_start++ : 0);
    map_free(&wiring.marks_of_nodes);
    memory_free(wiring.mark_nodes);
    memory_free(wiring.has_predecessor);
    return is_good;
}

static uint64_t free_bytes(void)
{
    size_t available = 0, capacity = 0;
    RELAXED(DRIVER(cuMemGetInfo_v2, &available, &capacity));
    return available;
}

bool twins_lack_memory(void)
{
    return free_bytes() < LEAST_FREE_BYTES;
}

bool twins_are_crowded(void)
{
    return device_bytes > MOST_DEVICE_BYTES / 2;
}

static bool take_room(struct twin *twin, uint64_t bytes)
{
    bool fits = atomic_fetch_add(&device_bytes, bytes) + bytes <= MOST_DEVICE_BYTES;
    if (fits)
        twin->device_bytes += bytes;
    else
        device_bytes -= bytes;
    return fits;
}

enum obstacle twin_build(struct twin *twin, uint64_t stream)
{
    uint64_t free_before = free_bytes(), usual_bytes = count_of(twin) * USUAL_NODE_BYTES;
    if (free_before < LEAST_FREE_BYTES)
        return OBSTACLE_MEMORY;
    if (!take_room(twin, usual_bytes))
        return OBSTACLE_ROOM;
    if (!(twin->marks = memory_zeroed(sizeof *twin->marks)))
        return OBSTACLE_DRIVER;
    twin->marks->users = 1;
    DRIVER(cuCtxGetCurrent, &twin->marks->context);
    DRIVER(cuCtxGetId, twin->marks->context, &twin->marks->context_id);
    if (!wire(twin) || DRIVER(cuGraphInstantiateWithFlags, &twin->executable, twin->graph,
                              twin->flags) != CUDA_SUCCESS) {
        twin->executable = 0;
        return OBSTACLE_DRIVER;
    }
    if (stream && DRIVER(cuGraphUpload, twin->executable, stream) != CUDA_SUCCESS)
        return OBSTACLE_DRIVER;
    // Another thread's allocation may be in this too, which errs on the safe side.
    uint64_t taken = free_before - min_u64(free_before, free_bytes());
    if (taken <= usual_bytes || take_room(twin, taken - usual_bytes))
        return NO_OBSTACLE;
    twin_destroy(twin);
    return OBSTACLE_ROOM;
}

static struct work_record record_of(const struct node_work *work)
{
    const struct outline_row *row = &work->row;
    struct work_record record = {
        .kind = row->kind, .is_in_graph = true, .name = row->name, .stack = row->stack};
    if (row->kind == WORK_KERNEL) {
        memcpy(record.kernel.grid, work->shape, sizeof record.kernel.grid);
        memcpy(record.kernel.block, work->shape + 3, sizeof record.kernel.block);
        record.kernel.shared_bytes = work->shape[6];
    } else {
        record.copy.asked.bytes = work->bytes;
        record.copy.source = row->source;
        record.copy.target = row->target;
    }
    return record;
}

bool twin_prepare(struct twin *twin, const struct contents *contents)
{
    gpu_lock();
    bool is_read = twin->marks->users == 1;
    gpu_unlock();
    for (size_t i = 0; is_read && i < count_of(twin); i++) {
        const struct node *node = contents_node(contents, i);
        mark_at(twin->marks, i + 1)->work = record_of(&node->work);
        mark_at(twin->marks, i + 1)->is_timed = node->work.row.count && !node->is_disabled;
    }
    return is_read;
}

// The driver lets a launch that is under way finish.
void twin_destroy(struct twin *twin)
{
    if (twin->executable)
        RELAXED(DRIVER(cuGraphExecDestroy, twin->executable));
    if (twin->graph)
        RELAXED(DRIVER(cuGraphDestroy, twin->graph));
    if (twin->marks) {
        gpu_lock();
        marks_release(twin->marks);
        gpu_unlock();
    }
    device_bytes -= twin->device_bytes;
    cloned_nodes -= count_of(twin);
    buffer_free(&twin->nodes);
    *twin = (struct twin){.flags = twin->flags};
}
