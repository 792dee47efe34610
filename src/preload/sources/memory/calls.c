#include "preload/sources/memory/calls.h"

#include "preload/sources/memory/allocations.h"
#include "preload/sources/memory/contexts.h"
#include "preload/sources/memory/frees.h"
#include "preload/sources/memory/graph_memory.h"
#include "preload/sources/memory/usage.h"
#include "preload/sources/memory/virtual.h"

#define BIT(kind) (UINT64_C(1) << KIND_##kind)
#define DEVICE_KINDS                                                                               \
    (BIT(device) | BIT(pitched) | BIT(managed) | BIT(async) | BIT(graph_memory) |                  \
     BIT(external_buffer))

#define MAKES(what, step, ...) RULE(usage_before_change, step, .kind = KIND_##what, __VA_ARGS__)
#define HANDLE(what, ...) RULE(NULL, allocations_handle, .kind = KIND_##what, __VA_ARGS__)
#define FREES_ANY(what, set) RULE(frees_before, frees_after, set, .kind = KIND_##what)
#define FREES(what) FREES_ANY(what, BIT(what))
#define AFTER(step) RULE(NULL, step)

static const struct observer *observer_for(const struct api_function *function)
{
    if (function->category == API_CATEGORY_sync)
        return OBSERVER(.before = usage_before_wait);
    // clang-format off
    switch (function->base) {
    case API_cuMemAlloc: return MAKES(device, allocations_sized, .size_at = 1);
    case API_cuMemAllocPitch: return MAKES(pitched, allocations_pitched);
    case API_cuMemAllocManaged: return MAKES(managed, allocations_sized, .size_at = 1);
    case API_cuMemAllocHost: case API_cuMemHostAlloc:
        return MAKES(pinned, allocations_sized, .size_at = 1);
    case API_cuMemHostRegister: return MAKES(registered, allocations_sized, .size_at = 1);
    case API_cuArrayCreate: case API_cuArray3DCreate: return MAKES(array, allocations_array);
    case API_cuMipmappedArrayCreate: return MAKES(mipmap, allocations_array);
    case API_cuMemAllocAsync: case API_cuMemAllocFromPoolAsync:
        return MAKES(async, allocations_async, .size_at = 1);
    case API_cuIpcOpenMemHandle: case API_cuMemPoolImportPointer:
        return MAKES(ipc, allocations_shared);
    case API_cuImportExternalMemory: return MAKES(external, allocations_external);
    case API_cuExternalMemoryGetMappedBuffer: return MAKES(external_buffer, allocations_external);
    case API_cuExternalMemoryGetMappedMipmappedArray:
        return MAKES(external_mipmap, allocations_sized);
    case API_cuMemAddressReserve: return MAKES(reservation, allocations_sized, .size_at = 1);

    case API_cuMemFree: case API_cuMemFreeAsync: return FREES_ANY(device, DEVICE_KINDS);
    case API_cuMemFreeHost: return FREES(pinned);
    case API_cuMemHostUnregister: return FREES(registered);
    case API_cuArrayDestroy: return FREES(array);
    case API_cuMipmappedArrayDestroy: return FREES_ANY(mipmap, BIT(mipmap) | BIT(external_mipmap));
    case API_cuIpcCloseMemHandle: return FREES(ipc);
    case API_cuDestroyExternalMemory: return FREES(external);
    case API_cuMemAddressFree: return FREES(reservation);

    case API_cuMemCreate: return MAKES(virtual, virtual_after_create, .size_at = 1);
    case API_cuMemImportFromShareableHandle: return MAKES(virtual, virtual_after_import);
    case API_cuMulticastCreate: return HANDLE(multicast);
    case API_cuMemMap: return MAKES(mapping, virtual_after_map, .size_at = 1);
    case API_cuMemUnmap: return MAKES(mapping, virtual_after_unmap);
    case API_cuMemRetainAllocationHandle: return AFTER(virtual_after_retain);
    case API_cuMemRelease: return FREES_ANY(virtual, BIT(virtual) | BIT(multicast));

    case API_cuGraphAddMemAllocNode: case API_cuGraphAddNode:
        return AFTER(graph_memory_after_adding_node);
    case API_cuGraphInstantiate: case API_cuGraphInstantiateWithFlags:
    case API_cuGraphInstantiateWithParams:
        return RULE(NULL, graph_memory_after_instantiate, .kind = KIND_graph_exec);
    case API_cuGraphExecUpdate: return AFTER(graph_memory_after_update);
    case API_cuGraphLaunch:
        return OBSERVER(NULL, graph_memory_after_launch, &graph_memory_is_used, true);
    case API_cuGraphExecDestroy:
        return RULE(graph_memory_before_destroy, frees_after, BIT(graph_exec),
                    .kind = KIND_graph_exec);
    case API_cuGraphCreate: case API_cuGraphClone: return HANDLE(graph);
    case API_cuStreamBeginCaptureToGraph: return AFTER(graph_memory_after_lending_graph);
    case API_cuStreamEndCapture:
        return RULE(NULL, graph_memory_after_capture, .kind = KIND_graph, .key_at = 1);
    case API_cuGraphDestroy: return FREES(graph);

    case API_cuCtxCreate: case API_cuGLCtxCreate: case API_cuVDPAUCtxCreate:
        return AFTER(contexts_after_create);
    case API_cuGreenCtxCreate: return AFTER(contexts_after_create_green);
    case API_cuCtxAttach: return AFTER(contexts_after_attach);
    case API_cuCtxDestroy: case API_cuCtxDetach: return FREES(context);
    case API_cuGreenCtxDestroy:
        return RULE(frees_before, contexts_after_destroy_green, BIT(context), .kind = KIND_context);
    case API_cuDevicePrimaryCtxRetain: return AFTER(contexts_after_retain);
    case API_cuDevicePrimaryCtxRelease: case API_cuDevicePrimaryCtxReset:
        return RULE(contexts_before_ending_primary, contexts_after_ending_primary);

    case API_cuStreamCreate: case API_cuStreamCreateWithPriority: case API_cuGreenCtxStreamCreate:
        return HANDLE(stream);
    case API_cuEventCreate: case API_cuEventCreateFromEGLSync: case API_cuIpcOpenEventHandle:
        return HANDLE(event);
    case API_cuModuleLoad: case API_cuModuleLoadData: case API_cuModuleLoadDataEx:
    case API_cuModuleLoadFatBinary: return HANDLE(module);
    case API_cuLibraryLoadData: case API_cuLibraryLoadFromFile: return HANDLE(library);
    case API_cuLinkCreate: return HANDLE(link_state, .key_at = 3);
    case API_cuTexObjectCreate: return HANDLE(texture);
    case API_cuSurfObjectCreate: return HANDLE(surface);
    case API_cuMemPoolCreate: case API_cuMemPoolImportFromShareableHandle: return HANDLE(pool);
    case API_cuMemGetDefaultMemPool: case API_cuMemGetMemPool:
        return AFTER(allocations_after_finding_pool);
    case API_cuImportExternalSemaphore: return HANDLE(semaphore);
    case API_cuStreamDestroy: return FREES(stream);
    case API_cuEventDestroy: return FREES(event);
    case API_cuModuleUnload: return FREES(module);
    case API_cuLibraryUnload: return FREES(library);
    case API_cuLinkDestroy: return FREES(link_state);
    case API_cuTexObjectDestroy: return FREES(texture);
    case API_cuSurfObjectDestroy: return FREES(surface);
    case API_cuMemPoolDestroy: return FREES(pool);
    case API_cuDestroyExternalSemaphore: return FREES(semaphore);

    // These may take or free device memory without making an object.
    case API_cuModuleGetFunction: case API_cuKernelGetFunction: case API_cuLibraryGetModule:
    case API_cuFuncLoad: case API_cuCtxSetLimit: case API_cuGraphUpload: case API_cuMemPoolTrimTo:
    case API_cuDeviceGraphMemTrim:
        return OBSERVER(.after = usage_after_suspect);
    default: return NULL;
    }
    // clang-format on
}

const struct source memory_source = {.observer_for = observer_for,
                                     .admits = source_has_recording,
                                     .after_failure = allocations_after_failure,
                                     .after_first_launch = usage_after_suspect,
                                     .after_fork = ledger_after_fork};
