// Holds the layouts that cutrace declares for itself against NVIDIA's headers. It only compiles.
#include "preload/sources/cupti/records.h"
#include "preload/sources/graphs/node_structs.h"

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
SAME(kernel_node, shape, CUDA_KERNEL_NODE_PARAMS_v2, gridDimX);
SAME(kernel_node, kernel, CUDA_KERNEL_NODE_PARAMS_v2, kern);
SAME(kernel_node, context, CUDA_KERNEL_NODE_PARAMS_v3, ctx);
SAME(copy_node, source.memory, CUDA_MEMCPY3D, srcMemoryType);
SAME(copy_node, target.device, CUDA_MEMCPY3D, dstDevice);
SAME(copy_node, depth, CUDA_MEMCPY3D, Depth);
SAME(fill_node, element_size, CUDA_MEMSET_NODE_PARAMS, elementSize);
SAME(fill_node, height, CUDA_MEMSET_NODE_PARAMS_v2, height);
_Static_assert(sizeof(struct copy_node) == sizeof(CUDA_MEMCPY3D) &&
                   offsetof(CUgraphNodeParams, kernel) == NODE_PARAMS_OFFSET &&
                   offsetof(CUgraphNodeParams, memcpy.copyParams) == NODE_COPY_OFFSET &&
                   (int)NODE_CONDITIONAL == CU_GRAPH_NODE_TYPE_CONDITIONAL,
               "src/preload/sources/graphs/node_structs.h");
_Static_assert(sizeof(CUgraphEdgeData) == 8 && sizeof(CUkernelNodeAttrValue) == 64 &&
                   CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE == 13 &&
                   CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH == 4 &&
                   CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY == 8,
               "src/preload/sources/graphs");
_Static_assert(offsetof(CUgraphNodeParams, graph.ownership) == 24,
               "src/preload/sources/memory/graph_memory.c");
_Static_assert(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION == 6 &&
                   CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT == 7 &&
                   CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT == 12 &&
                   CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE == 18,
               "src/preload/sources/timing/side_stream.c");
