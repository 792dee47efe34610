// Uses cuDLA: as cuda.bindings loads it, or through the linker if LINKS_DLA is defined.
#include "../libraries/cudla.h"
#include "scenario.h"

#include <dlfcn.h>

static struct {
#define X(name, ...) __typeof__(name) *name;
    DLA_FUNCTIONS(X)
#undef X
} dla;

#ifdef LINKS_DLA
#define X(name, ...) dla.name = name;
#else
static void *find(const char *name)
{
    static void *library;
    void *found = dlsym(RTLD_DEFAULT, name);
    printf("%s %s\n", name, found ? "is there" : "is missing");
    if (!found && !library)
        library = dlopen("libcudla.so.1", RTLD_NOW | RTLD_GLOBAL);
    return found ?: dlsym(library, name);
}
#define X(name, ...) dla.name = find(#name);
#endif

static void ask(void *device)
{
    uint64_t number = 0;
    OK(dla.cudlaGetVersion(&number) || dla.cudlaDeviceGetCount(&number));
    OK(dla.cudlaGetNvSciSyncAttributes(&number, 1));
    for (int attribute = 0; attribute < 3; attribute++)
        SHOW(dla.cudlaDeviceGetAttribute(device, attribute, &number));
}

SCENARIO(dla)
{
    DLA_FUNCTIONS(X)
    void *hybrid, *alone, *module, *kept, *memory, *same_address, *fence;
    CUstream stream;
    uint32_t inputs;
    gpu_start();
    OK(cuStreamCreate(&stream, 0));
    SHOW(dla.cudlaCreateDevice(7, &hybrid, 0));
    OK(dla.cudlaCreateDevice(0, &hybrid, 0));
    OK(dla.cudlaCreateDevice(1, &alone, 1));
    ask(hybrid);
    OK(dla.cudlaModuleLoadFromMemory(hybrid, "net", 3, &module, 0));
    OK(dla.cudlaModuleLoadFromMemory(alone, "net", 3, &kept, 0));
    OK(dla.cudlaModuleGetAttributes(module, 0, &inputs));
    OK(dla.cudlaMemRegister(hybrid, &inputs, 4096, &memory, 0));
    OK(dla.cudlaImportExternalMemory(alone, "", &same_address, 0));
    OK(dla.cudlaImportExternalSemaphore(alone, "", &fence, 0));

    struct dla_task tasks[2] = {{module, &memory, 1, inputs, &memory, NULL, NULL}};
    OK(dla.cudlaSubmitTask(hybrid, tasks, 2, stream, 0));
    OK(dla.cudlaSetTaskTimeoutInMs(alone, 1));
    OK(dla.cudlaSubmitTask(alone, tasks, 1, NULL, 0));
    SHOW(dla.cudlaGetLastError(alone));
    OK(cuStreamSynchronize(stream) || cuStreamDestroy_v2(stream));

    OK(dla.cudlaMemUnregister(alone, same_address) || dla.cudlaMemUnregister(alone, fence));
    SHOW(dla.cudlaMemUnregister(alone, fence));
    OK(dla.cudlaModuleUnload(module, 0));
    OK(dla.cudlaDestroyDevice(hybrid));
}
