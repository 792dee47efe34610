// Puts each device's name and size on record, once. It neither needs nor makes a context.
#include "base/arena/notes.h"
#include "format/schema.h"
#include "preload/driver/driver.h"
#include "preload/sources/source.h"

#include <stdio.h>

enum {
    COMPUTE_CAPABILITY_MAJOR = 75,
    COMPUTE_CAPABILITY_MINOR = 76,
    MULTIPROCESSOR_COUNT = 16
};

static int device_attribute(int device, int attribute)
{
    int value = 0;
    DRIVER(cuDeviceGetAttribute, &value, attribute, device);
    return value;
}

static void describe_device(int ordinal)
{
    int device = ordinal;
    size_t memory = 0;
    char name[256] = "", bus[32] = "", capability[32];
    DRIVER(cuDeviceGet, &device, ordinal);
    DRIVER(cuDeviceTotalMem_v2, &memory, device);
    DRIVER(cuDeviceGetName, name, sizeof name - 1, device);
    DRIVER(cuDeviceGetPCIBusId, bus, sizeof bus - 1, device);
    snprintf(capability, sizeof capability, "%d.%d",
             device_attribute(device, COMPUTE_CAPABILITY_MAJOR),
             device_attribute(device, COMPUTE_CAPABILITY_MINOR));
    uint64_t multiprocessors = (uint64_t)device_attribute(device, MULTIPROCESSOR_COUNT);
    notes_post(&(struct note){NOTE_DEVICE,
                              {{"index", .number = (uint64_t)ordinal},
                               {"name", .text = name},
                               {"memory_bytes", .number = memory},
                               {"compute_capability", .text = capability},
                               {"multiprocessors", .number = multiprocessors},
                               {"pci_bus_id", .text = bus}}});
}

static void after_init(struct observed_call *observed)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;
    int count = 0;
    driver_describe();
    if (observed->call.succeeded && !atomic_flag_test_and_set(&is_done) &&
        DRIVER(cuDeviceGetCount, &count) == CUDA_SUCCESS)
        for (int ordinal = 0; ordinal < count; ordinal++)
            describe_device(ordinal);
}

static const struct observer *observer_for(const struct api_function *function)
{
    return function->base == API_cuInit ? OBSERVER(.after = after_init) : NULL;
}

const struct source devices_source = {.observer_for = observer_for};
