#include "preload/sources/memory/calls.h"

#include "preload/sources/dla/dla.h"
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

// clang-format off
#define MAKES(what, step, ...) \
    {{usage_before_change, .after = step}, .kind = KIND_##what, __VA_ARGS__}
#define HANDLE(what, ...) {{.after = allocations_handle}, .kind = KIND_##what, __VA_ARGS__}
#define FREES_ANY(what, set) {{frees_before, .after = frees_after}, set, .kind = KIND_##what}
#define FREES(what) FREES_ANY(what, BIT(what))
#define DLA(what, ...) {{.after = dla_after_making}, .kind = KIND_##what, __VA_ARGS__}
#define AROUND(first, second) {.observer = {first, .after = second}}
#define LOOKS(first, second) {.observer = {first, .after = second, .only_looks = true}}
#define AFTER(step) {.observer = {.after = step}}

static const struct {
    const char *calls; // Each ends with a space.
    struct call_rule rule;
} rules[] = {
    {"cuMemAlloc ", MAKES(device, allocations_sized, .size_at = 1)},
    {"cuMemAllocPitch ", MAKES(pitched, allocations_pitched)},
    {"cuMemAllocManaged ", MAKES(managed, allocations_sized, .size_at = 1)},
    {"cuMemAllocHost cuMemHostAlloc ", MAKES(pinned, allocations_sized, .size_at = 1)},
    {"cuMemHostRegister ", MAKES(registered, allocations_sized, .size_at = 1)},
    {"cuArrayCreate cuArray3DCreate ", MAKES(array, allocations_array)},
    {"cuMipmappedArrayCreate ", MAKES(mipmap, allocations_array)},
    {"cuMemAllocAsync cuMemAllocFromPoolAsync ", MAKES(async, allocations_async, .size_at = 1)},
    {"cuIpcOpenMemHandle cuMemPoolImportPointer ", MAKES(ipc, allocations_shared)},
    {"cuImportExternalMemory ", MAKES(external, allocations_external)},
    {"cuExternalMemoryGetMappedBuffer ", MAKES(external_buffer, allocations_external)},
    {"cuExternalMemoryGetMappedMipmappedArray ", MAKES(external_mipmap, allocations_sized)},
    {"cuMemAddressReserve ", MAKES(reservation, allocations_sized, .size_at = 1)},

    {"cuMemFree cuMemFreeAsync ", FREES_ANY(device, DEVICE_KINDS)},
    {"cuMemFreeHost ", FREES(pinned)},
    {"cuMemHostUnregister ", FREES(registered)},
    {"cuArrayDestroy ", FREES(array)},
    {"cuMipmappedArrayDestroy ", FREES_ANY(mipmap, BIT(mipmap) | BIT(external_mipmap))},
    {"cuIpcCloseMemHandle ", FREES(ipc)},
    {"cuDestroyExternalMemory ", FREES(external)},
    {"cuMemAddressFree ", FREES(reservation)},

    {"cuMemCreate ", MAKES(virtual, virtual_after_create, .size_at = 1)},
    {"cuMemImportFromShareableHandle ", MAKES(virtual, virtual_after_import)},
    {"cuMulticastCreate ", HANDLE(multicast)},
    {"cuMemMap ", MAKES(mapping, virtual_after_map, .size_at = 1)},
    {"cuMemUnmap ", MAKES(mapping, virtual_after_unmap)},
    {"cuMemRetainAllocationHandle ", AFTER(virtual_after_retain)},
    {"cuMemRelease ", FREES_ANY(virtual, BIT(virtual) | BIT(multicast))},

    {"cuGraphAddMemAllocNode cuGraphAddNode ", AFTER(graph_memory_after_adding_node)},
    {"cuGraphInstantiate cuGraphInstantiateWithFlags cuGraphInstantiateWithParams ",
     {{.after = graph_memory_after_instantiate}, .kind = KIND_graph_exec}},
    {"cuGraphExecUpdate ", AFTER(graph_memory_after_update)},
    {"cuGraphLaunch ", {.observer = {.after = graph_memory_after_launch, &graph_memory_is_used}}},
    {"cuGraphExecDestroy ",
     {{graph_memory_before_destroy, .after = frees_after}, BIT(graph_exec), .kind = KIND_graph_exec}},
    {"cuGraphCreate cuGraphClone ", HANDLE(graph)},
    {"cuStreamBeginCaptureToGraph ", AFTER(graph_memory_after_lending_graph)},
    {"cuStreamEndCapture ", {{.after = graph_memory_after_capture}, .kind = KIND_graph, .key_at = 1}},
    {"cuGraphDestroy ", FREES(graph)},

    {"cuCtxCreate cuGLCtxCreate cuVDPAUCtxCreate ", AFTER(contexts_after_create)},
    {"cuGreenCtxCreate ", AFTER(contexts_after_create_green)},
    {"cuCtxAttach ", AFTER(contexts_after_attach)},
    {"cuCtxDestroy cuCtxDetach ", FREES(context)},
    {"cuGreenCtxDestroy ",
     {{frees_before, .after = contexts_after_destroy_green}, BIT(context), .kind = KIND_context}},
    {"cuDevicePrimaryCtxRetain ", AFTER(contexts_after_retain)},
    {"cuDevicePrimaryCtxRelease cuDevicePrimaryCtxReset ",
     AROUND(contexts_before_ending_primary, contexts_after_ending_primary)},

    {"cuStreamCreate cuStreamCreateWithPriority cuGreenCtxStreamCreate ", HANDLE(stream)},
    {"cuEventCreate cuEventCreateFromEGLSync cuIpcOpenEventHandle ", HANDLE(event)},
    {"cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary ", HANDLE(module)},
    {"cuLibraryLoadData cuLibraryLoadFromFile ", HANDLE(library)},
    {"cuLinkCreate ", HANDLE(link_state, .key_at = 3)},
    {"cuTexObjectCreate ", HANDLE(texture)},
    {"cuSurfObjectCreate ", HANDLE(surface)},
    {"cuMemPoolCreate cuMemPoolImportFromShareableHandle ", HANDLE(pool)},
    {"cuMemGetDefaultMemPool cuMemGetMemPool ", AFTER(allocations_after_finding_pool)},
    {"cuImportExternalSemaphore ", HANDLE(semaphore)},
    {"cuStreamDestroy ", FREES(stream)},
    {"cuEventDestroy ", FREES(event)},
    {"cuModuleUnload ", FREES(module)},
    {"cuLibraryUnload ", FREES(library)},
    {"cuLinkDestroy ", FREES(link_state)},
    {"cuTexObjectDestroy ", FREES(texture)},
    {"cuSurfObjectDestroy ", FREES(surface)},
    {"cuMemPoolDestroy ", FREES(pool)},
    {"cuDestroyExternalSemaphore ", FREES(semaphore)},

    {"cudlaCreateDevice ", DLA(dla_device, .key_at = 1)},
    {"cudlaModuleLoadFromMemory ", DLA(dla_module, .key_at = 3)},
    {"cudlaMemRegister ", DLA(dla_memory, .key_at = 3, .size_at = 2)},
    {"cudlaImportExternalMemory cudlaImportExternalSemaphore ", DLA(dla_memory, .key_at = 2)},
    {"cudlaDestroyDevice ", FREES(dla_device)},
    {"cudlaModuleUnload ", FREES(dla_module)},
    {"cudlaMemUnregister ",
     {{frees_before, .after = frees_after}, .kind = KIND_dla_memory, .key_at = 1}},

    {"cuModuleGetFunction cuKernelGetFunction cuLibraryGetModule cuFuncLoad cuCtxSetLimit "
     "cuGraphUpload cuMemPoolTrimTo cuDeviceGraphMemTrim ", LOOKS(NULL, usage_after_suspect)},
    {"cuCtxSynchronize cuStreamSynchronize cuEventSynchronize ", LOOKS(usage_before_wait, NULL)},
};
// clang-format on

const struct observer *memory_observer_for(const struct api_function *function)
{
    size_t length = strlen(function->name);
    for (size_t i = 0; i < COUNT_OF(rules) && !function->undeclared; i++)
        for (const char *call = rules[i].calls; *call; call += strcspn(call, " ") + 1)
            if (strncmp(call, function->name, length) == 0 && call[length] == ' ')
                return &rules[i].rule.observer;
    return NULL;
}
