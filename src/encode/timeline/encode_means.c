// Keeps the timings of each group of work, for each later segment to begin with.
#include "base/demangle.h"
#include "encode/encode_args.h"
#include "encode/encoder.h"

enum {
    MAX_GROUPS = 8192,
    // A group takes up to 30 bytes, and together they must leave most of a segment to the calls.
    CAP_BYTES_PER_GROUP = 1024
};

static uint64_t key_of_name(struct timeline *timeline, const struct work_record *work,
                            const char *direction)
{
    const struct copy_summary *asked = &work->copy.asked;
    if (work->kind == WORK_GRAPH)
        return group_key_of_name(GROUP_OF_GRAPHS, NAME_OF_GRAPHS);
    if (work->kind == WORK_FILL)
        return group_key_of_name(GROUP_OF_FILLS, NAME_OF_FILLS);
    if (work->kind == WORK_COPY)
        return group_key_of_name(GROUP_OF_COPIES, copy_direction(asked->source, asked->target) ?: direction ?: NAME_OF_UNDIRECTED);
    uint64_t key = map_get(&timeline->kernel_keys, work->name);
    if (!key) {
        char room[NAME_MAX_LENGTH];
        key = group_key_of_name(GROUP_OF_KERNELS,
                                work->name ? demangle(names_text(work->name), room, sizeof room)
                                           : NAME_OF_UNNAMED);
        map_put(&timeline->kernel_keys, work->name, key);
    }
    return key;
}

static uint64_t shape_of(const struct work_record *work)
{
    struct graph_launch launch = graph_launch_at(work->graph);
    if (launch.outline || work->kind == WORK_GRAPH)
        return shape_of_graph(launch.outline, launch.is_twin && work->kind == WORK_GRAPH);
    if (work->kind != WORK_KERNEL)
        return shape_of_size(work->copy.asked.bytes == UNKNOWN_BYTES ? 0 : work->copy.asked.bytes);
    uint64_t shape = 0;
    for (size_t i = 0; i < 6 && work->kernel.grid[0]; i++)
        shape = group_key_fold(shape, (i < 3 ? work->kernel.grid : work->kernel.block)[i % 3]);
    return shape;
}

void encode_means_take(struct encoder *encoder, const struct work_record *work)
{
    struct timeline *timeline = &encoder->timeline;
    uint64_t cap = encoder->pool->header.settings.max_size;
    if (work->kind > WORK_GRAPH || !cap)
        return;
    bool is_copy = work->kind == WORK_COPY || work->kind == WORK_FILL;
    const char *direction =
        work->kind == WORK_COPY ? copy_direction(work->copy.source, work->copy.target) : NULL;
    uint64_t key = group_key_fold(key_of_name(timeline, work, direction), shape_of(work));
    struct timings timed =
        timings_of(max_u64(work->end_ns, work->start_ns + 1) - work->start_ns, work->is_exact,
                   is_copy && work->copy.host_memory == HOST_PAGEABLE, direction ?: "");
    means_add(&timeline->means, key, &timed, min_u64(MAX_GROUPS, cap / CAP_BYTES_PER_GROUP));
}

void encode_means(struct encoder *encoder)
{
    struct packet_writer *writer = &encoder->events.packets;
    for (size_t i = 0; i < encoder->timeline.means.positions.count; i++) {
        size_t start = packet_open(writer);
        means_write(&encoder->timeline.means, i, &writer->packets);
        packet_close(writer, start);
    }
}
