// Holds the layouts that cutrace declares for itself against NVIDIA's headers. It only compiles.
#include "preload/sources/cupti/records.h"

#include <cupti.h>

#define SAME(ours, field, theirs, their_field)                                                     \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field), #their_field)
#define KERNEL(field, their_field)                                                                 \
    SAME(activity_kernel, field, CUpti_ActivityKernel5, their_field);                              \
    SAME(activity_kernel, field, CUpti_ActivityKernel10, their_field)
#define TRANSFER(field, their_field)                                                               \
    SAME(activity_transfer, field, CUpti_ActivityMemcpy6, their_field);                            \
    SAME(activity_transfer, field, CUpti_ActivityMemset4, their_field)
#define PEER(field, their_field)                                                                   \
    SAME(activity_transfer, field, CUpti_ActivityMemcpyPtoP4, their_field)

KERNEL(registers, registersPerThread);
KERNEL(start, start);
KERNEL(end, end);
KERNEL(grid, gridX);
KERNEL(block, blockX);
KERNEL(static_shared, staticSharedMemory);
KERNEL(dynamic_shared, dynamicSharedMemory);
KERNEL(correlation, correlationId);
KERNEL(name, name);
KERNEL(graph_node, graphNodeId);
TRANSFER(bytes, bytes);
TRANSFER(start, start);
TRANSFER(own.correlation, correlationId);
TRANSFER(own.graph_node, graphNodeId);
PEER(source_memory, srcKind);
PEER(target_memory, dstKind);
PEER(peer.correlation, correlationId);
PEER(peer.graph_node, graphNodeId);
SAME(callback_data, correlation, CUpti_CallbackData, correlationId);

_Static_assert((int)ACTIVITY_KERNEL == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, "kernels");
_Static_assert((int)ACTIVITY_PEER_COPY == CUPTI_ACTIVITY_KIND_MEMCPY2, "copies between devices");
_Static_assert((int)ACTIVITY_ARRAY == CUPTI_ACTIVITY_MEMORY_KIND_ARRAY, "arrays");
_Static_assert(offsetof(CUgraphNodeParams, host.fn) == 16,
               "src/preload/sources/callbacks/callbacks.c");
_Static_assert(offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kern) == 56,
               "src/preload/sources/graphs/graphs.c");
_Static_assert(offsetof(CUgraphNodeParams, graph.ownership) == 24,
               "src/preload/sources/memory/graph_memory.c");
_Static_assert(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION == 6 &&
                   CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT == 7 &&
                   CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT == 12 &&
                   CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE == 18,
               "src/preload/sources/timing/side_stream.c");
