#include "preload/sources/graphs/twin.h"

#include "preload/driver/driver.h"
#include "preload/sources/graphs/wiring.h"

#define MOST_DEVICE_BYTES (32 * MIB)
#define LEAST_FREE_BYTES (512 * MIB)
enum {
    // With its mark. A twin of 193 kernels took 2 MiB on an H200.
    USUAL_NODE_BYTES = 11 * 1024,
    // Clones take the host's memory.
    MOST_CLONED_NODES = 100000
};

static _Atomic uint64_t device_bytes, cloned_nodes;

static bool matches(const struct twin *twin, const struct contents *contents)
{
    bool is_same = twin_node_count(twin) == contents_count(contents);
    for (size_t i = 0; is_same && i < twin_node_count(twin); i++)
        is_same = twin_node(twin, i)->type == contents_node(contents, i)->listed.type &&
                  node_work_read(twin_node(twin, i)).row.name ==
                      contents_node(contents, i)->work.row.name;
    return is_same;
}

void twin_pair_nodes(const struct twin *twin, struct contents *contents)
{
    for (size_t i = 0; i < twin_node_count(twin); i++) {
        struct node *node = contents_node(contents, i);
        uint64_t copy = 0;
        node->is_paired = !node->listed.depth && node->work.row.count &&
                          DRIVER(cuGraphNodeFindInClone, &copy, node->listed.handle, twin->graph) ==
                              CUDA_SUCCESS &&
                          copy == twin_node(twin, i)->handle;
    }
}

uint64_t twin_copy_of(const struct twin *twin, const struct contents *contents,
                      const struct node *node)
{
    return node->is_paired ? twin_node(twin, (size_t)(node - contents_node(contents, 0)))->handle
                           : 0;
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
    cloned_nodes += twin_node_count(twin);
    return is_listed && matches(twin, contents) ? NO_OBSTACLE : OBSTACLE_DRIVER;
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
    uint64_t free_before = free_bytes(), usual_bytes = twin_node_count(twin) * USUAL_NODE_BYTES;
    if (free_before < LEAST_FREE_BYTES)
        return OBSTACLE_MEMORY;
    struct stamper stamper;
    enum obstacle obstacle = stamper_get(&stamper);
    if (obstacle)
        return obstacle;
    if (!twin->device_bytes && !take_room(twin, usual_bytes))
        return OBSTACLE_ROOM;
    if ((obstacle = wiring_add_stamps(twin, &stamper)))
        return obstacle;
    if (DRIVER(cuGraphInstantiateWithFlags, &twin->executable, twin->graph, twin->flags) !=
        CUDA_SUCCESS) {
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
    for (size_t i = 0; is_read && i < twin_node_count(twin); i++) {
        const struct node *node = contents_node(contents, i);
        mark_at(twin->marks, twin_mark_of(i))->work = record_of(&node->work);
        mark_at(twin->marks, twin_mark_of(i))->is_timed =
            node->work.row.count && !node->is_disabled;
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
    cloned_nodes -= twin_node_count(twin);
    buffer_free(&twin->nodes);
    *twin = (struct twin){.flags = twin->flags};
}
