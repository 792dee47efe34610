// A simulated libcudla.so.1. In hybrid mode, each task keeps its CUDA stream busy for 100 ms.
#include "cudla.h"

#include "../sim/driver.h"

#include <stdlib.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

enum {
    INVALID_ADDRESS = 4,
    INVALID_DLA = 8,
    INVALID_ATTRIBUTE = 9,
    ENGINE_TIMEOUT = 0x40000006,
    MOST_REGISTERED = 8
};

struct device {
    bool is_standalone;
    bool is_registered[MOST_REGISTERED];
    uint32_t timeout_ms;
    int last_error;
};

// Every device hands out the same addresses.
static char addresses[MOST_REGISTERED];

int cudlaGetVersion(uint64_t *version)
{
    *version = 1004000;
    return SUCCESS;
}

int cudlaDeviceGetCount(uint64_t *count)
{
    *count = 2;
    return SUCCESS;
}

int cudlaCreateDevice(uint64_t index, void **device, uint32_t mode)
{
    if (index > 1)
        return INVALID_DLA;
    *device = calloc(1, sizeof(struct device));
    *(struct device *)*device = (struct device){mode, .timeout_ms = 1000};
    return SUCCESS;
}

int cudlaDestroyDevice(void *device)
{
    free(device);
    return SUCCESS;
}

int cudlaGetLastError(void *device)
{
    return ((struct device *)device)->last_error;
}

int cudlaDeviceGetAttribute(void *device, int attribute, void *value)
{
    if (attribute == 0)
        *(uint8_t *)value = 1;
    else if (attribute == 1)
        *(uint32_t *)value = 0x20000;
    return attribute <= 1 ? SUCCESS : INVALID_ATTRIBUTE;
}

static int take_address(struct device *device, void **out)
{
    size_t position = 0;
    while (device->is_registered[position])
        position++;
    device->is_registered[position] = true;
    *out = &addresses[position];
    return SUCCESS;
}

int cudlaMemRegister(void *device, const void *memory, size_t size, void **out, uint32_t flags)
{
    return take_address(device, out);
}

int cudlaImportExternalMemory(void *device, const void *description, void **out, uint32_t flags)
{
    return take_address(device, out);
}

int cudlaImportExternalSemaphore(void *device, const void *description, void **out, uint32_t flags)
{
    return take_address(device, out);
}

int cudlaMemUnregister(void *device, const void *memory)
{
    bool *is_registered =
        &((struct device *)device)->is_registered[(const char *)memory - addresses];
    bool was_registered = *is_registered;
    *is_registered = false;
    return was_registered ? SUCCESS : INVALID_ADDRESS;
}

int cudlaModuleLoadFromMemory(void *device, const void *image, size_t size, void **module,
                              uint32_t flags)
{
    static char modules[8], *next = modules;
    *module = next++;
    return SUCCESS;
}

int cudlaModuleGetAttributes(void *module, int attribute, void *value)
{
    *(uint32_t *)value = 3;
    return SUCCESS;
}

int cudlaModuleUnload(void *module, uint32_t flags)
{
    return SUCCESS;
}

static void run_task(void *unused)
{
    usleep(100000);
}

int cudlaSubmitTask(void *device, const struct dla_task *tasks, uint32_t count, void *stream,
                    uint32_t flags)
{
    struct device *own = device;
    own->last_error = own->timeout_ms < 100 ? ENGINE_TIMEOUT : SUCCESS;
    for (uint32_t i = 0; i < count && !own->is_standalone; i++)
        cuLaunchHostFunc(stream, run_task, NULL);
    return SUCCESS;
}

int cudlaSetTaskTimeoutInMs(void *device, uint32_t ms)
{
    ((struct device *)device)->timeout_ms = ms;
    return SUCCESS;
}

int cudlaGetNvSciSyncAttributes(uint64_t *list, uint32_t flags)
{
    return SUCCESS;
}
// NOLINTEND(misc-unused-parameters)
