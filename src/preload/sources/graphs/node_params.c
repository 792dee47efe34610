#include "preload/sources/graphs/node_params.h"

#include "preload/driver/driver.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/timing/describe.h"

static struct node_work kernel_work(const struct kernel_node *params, bool is_first_version)
{
    uint64_t kernel = params->function ?: (is_first_version ? 0 : params->kernel);
    struct node_work work = {
        {kernel ? kernel_name(kernel, true) : 0, .kind = WORK_KERNEL, .count = 1},
        .context = params->function || is_first_version ? 0 : params->context};
    memcpy(work.shape, params->shape, sizeof work.shape);
    return work;
}

static uint8_t memory_of(const struct copy_end *end)
{
    return end->memory == API_MEMORY_UNIFIED ? memory_at(end->device) : (uint8_t)end->memory;
}

struct node_work node_work_from(enum node_type type, const void *params, bool is_first_version)
{
    const struct copy_node *copy = params;
    const struct fill_node *fill = params;
    switch (type) {
    case NODE_KERNEL:
        return kernel_work(params, is_first_version);
    case NODE_COPY:
        return (struct node_work){
            {.kind = WORK_COPY, memory_of(&copy->source), memory_of(&copy->target), .count = 1},
            .bytes = copy->width * copy->height * copy->depth};
    case NODE_FILL:
        return (struct node_work){{.kind = WORK_FILL, .count = 1},
                                  .bytes =
                                      fill->width * max_u64(fill->height, 1) * fill->element_size};
    default:
        return (struct node_work){0};
    }
}

struct node_work node_work_read(const struct listed_node *node)
{
    union {
        struct copy_node copy;
        struct kernel_node kernel;
        struct fill_node fill;
    } params = {0};
    if (node->type == NODE_KERNEL &&
        DRIVER(cuGraphKernelNodeGetParams_v2, node->handle, &params) == CUDA_ERROR_NOT_SUPPORTED)
        DRIVER(cuGraphKernelNodeGetParams, node->handle, &params);
    else if (node->type == NODE_COPY)
        DRIVER(cuGraphMemcpyNodeGetParams, node->handle, &params);
    else if (node->type == NODE_FILL)
        DRIVER(cuGraphMemsetNodeGetParams, node->handle, &params);
    return node_work_from(node->type, &params, false);
}
