#include "preload/sources/graphs/wiring.h"

#include "base/memory.h"
#include "preload/driver/driver.h"

// CUgraphEdgeData, whose first bytes are its two ports and its type.
typedef uint64_t edge_data;
enum {
    PLAIN_EDGE = 0,
    PROGRAMMATIC_EDGE = 0x010001
};

struct edges {
    size_t count;
    uint64_t *from, *to;
    edge_data *data;
};

struct wiring {
    struct twin *twin;
    const struct stamper *stamper;
    struct map marks_of_nodes;
    struct stamp {
        uint64_t node;
        bool has_predecessor, has_successor, relays;
    } * stamps; // One for each mark.
    uint32_t next_start;
};

static bool connect(uint64_t graph, uint64_t from, uint64_t to, edge_data data)
{
    return DRIVER_WIDE(cuGraphAddDependencies_v2, graph, (uintptr_t)&from, (uintptr_t)&to,
                       (uintptr_t)&data, 1) == CUDA_SUCCESS;
}

static bool add_stamp(struct wiring *wiring, uint64_t graph, uint32_t mark)
{
    size_t slot = wiring->twin->marks->first_slot + mark;
    wiring->stamps[mark].node = stamper_add_stamp(wiring->stamper, graph, slot);
    return wiring->stamps[mark].node;
}

static bool put_after(struct wiring *wiring, uint64_t graph, uint32_t mark, uint64_t node,
                      edge_data data)
{
    wiring->stamps[mark].has_successor = true;
    return connect(graph, wiring->stamps[mark].node, node, data);
}

static bool order(struct wiring *wiring, uint32_t before, uint32_t after)
{
    struct buffer *pairs = &wiring->twin->marks->order;
    buffer_append(pairs, &(struct mark_order){before, after}, sizeof(struct mark_order));
    wiring->stamps[after].has_predecessor = true;
    return !pairs->failed;
}

static bool list_edges(uint64_t graph, struct edges *edges)
{
    return DRIVER_WIDE(cuGraphGetEdges_v2, graph, (uintptr_t)edges->from, (uintptr_t)edges->to,
                       (uintptr_t)edges->data, (uintptr_t)&edges->count) == CUDA_SUCCESS;
}

// An edge goes through the stamp of the node that it leaves. If it is programmatic, that stamp is a
// relay: it starts when the next kernel would have, lets that start at once, and then waits for its
// node. So the overlap stays. Any other kind of edge is left as it is, beside the stamp.
static bool reroute(struct wiring *wiring, uint64_t graph, uint64_t from, uint64_t to,
                    edge_data data)
{
    uint32_t before = (uint32_t)map_get(&wiring->marks_of_nodes, from),
             after = (uint32_t)map_get(&wiring->marks_of_nodes, to);
    bool relays = data == PROGRAMMATIC_EDGE && wiring->stamper->can_relay;
    wiring->stamps[before].relays |= relays;
    if (!before || !after || !order(wiring, before, after))
        return false;
    return (data != PLAIN_EDGE && !relays) ||
           (DRIVER_WIDE(cuGraphRemoveDependencies_v2, graph, (uintptr_t)&from, (uintptr_t)&to,
                        (uintptr_t)&data, 1) == CUDA_SUCCESS &&
            put_after(wiring, graph, before, to, data));
}

static bool reroute_all(struct wiring *wiring, uint64_t graph)
{
    struct edges edges = {0};
    if (!list_edges(graph, &edges))
        return false;
    if (!edges.count)
        return true;
    if (!(edges.from = memory_zeroed(3 * edges.count * sizeof(uint64_t))))
        return false;
    edges.to = edges.from + edges.count;
    edges.data = edges.to + edges.count;
    bool is_good = list_edges(graph, &edges);
    for (size_t i = 0; is_good && i < edges.count; i++)
        is_good = reroute(wiring, graph, edges.from[i], edges.to[i], edges.data[i]);
    memory_free(edges.from);
    return is_good;
}

// Its nodes are those of the twin's, from `first` on, that name it as their graph.
static bool wire_graph(struct wiring *wiring, size_t first, uint32_t start)
{
    const struct twin *twin = wiring->twin;
    const struct listed_node *nodes = twin_node(twin, 0);
    uint64_t graph = nodes[first].graph;
    size_t end = first;
    while (end < twin_node_count(twin) && nodes[end].depth >= nodes[first].depth)
        end++;
    bool is_good = add_stamp(wiring, graph, start);
    for (size_t i = first; is_good && i < end; i++)
        is_good = nodes[i].graph != graph || add_stamp(wiring, graph, twin_mark_of(i));
    is_good = is_good && reroute_all(wiring, graph);
    for (size_t i = first; is_good && i < end; i++) {
        uint32_t mark = twin_mark_of(i);
        if (nodes[i].graph != graph)
            continue;
        is_good = connect(graph, nodes[i].handle, wiring->stamps[mark].node,
                          wiring->stamps[mark].relays ? PROGRAMMATIC_EDGE : PLAIN_EDGE) &&
                  (wiring->stamps[mark].has_predecessor ||
                   (order(wiring, start, mark) &&
                    put_after(wiring, graph, start, nodes[i].handle, PLAIN_EDGE)));
    }
    return is_good;
}

// The last leading mark is the start of the outermost graph.
static bool wire_ends(struct wiring *wiring)
{
    const struct twin *twin = wiring->twin;
    bool is_good = true;
    for (uint32_t mark = LEADING_MARKS - 1; is_good && mark-- > 0;)
        is_good = add_stamp(wiring, twin->graph, mark) &&
                  put_after(wiring, twin->graph, mark, wiring->stamps[mark + 1].node, PLAIN_EDGE);
    uint64_t collector = stamper_add_collector(wiring->stamper, twin->graph,
                                               twin->marks->first_slot, marks_count(twin->marks));
    for (size_t i = 0; is_good && i < twin_node_count(twin); i++)
        if (!twin_node(twin, i)->depth && !wiring->stamps[twin_mark_of(i)].has_successor)
            is_good =
                collector && put_after(wiring, twin->graph, twin_mark_of(i), collector, PLAIN_EDGE);
    return is_good;
}

static bool starts_child(const struct twin *twin, size_t position)
{
    return position && twin_node(twin, position)->depth > twin_node(twin, position - 1)->depth;
}

enum obstacle wiring_add_stamps(struct twin *twin, const struct stamper *stamper)
{
    size_t count = twin_node_count(twin), marks = twin_mark_of(count);
    for (size_t i = 0; i < count; i++)
        marks += starts_child(twin, i);
    if (!(twin->marks = marks_create(marks, stamper->copies_on_host)))
        return OBSTACLE_ROOM;
    struct wiring wiring = {twin, stamper, .stamps = memory_zeroed(marks * sizeof(struct stamp)),
                            twin_mark_of(count)};
    bool is_good = wiring.stamps;
    for (size_t i = 0; is_good && i < count; i++)
        is_good = map_put(&wiring.marks_of_nodes, twin_node(twin, i)->handle, twin_mark_of(i));
    is_good = is_good && wire_graph(&wiring, 0, LEADING_MARKS - 1);
    for (size_t i = 0; is_good && i < count; i++)
        is_good = !starts_child(twin, i) || wire_graph(&wiring, i, wiring.next_start++);
    is_good = is_good && wire_ends(&wiring);
    map_free(&wiring.marks_of_nodes);
    memory_free(wiring.stamps);
    return is_good ? NO_OBSTACLE : OBSTACLE_DRIVER;
}
