// cuDLA's interface, for its simulation and for the program that uses it.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dla_task {
    void *module, *outputs;
    uint32_t output_count, input_count;
    void *inputs, *waits, *signals;
};

// clang-format off
#define DLA_FUNCTIONS(X) \
    X(cudlaGetVersion, uint64_t *version) \
    X(cudlaDeviceGetCount, uint64_t *count) \
    X(cudlaCreateDevice, uint64_t index, void **device, uint32_t mode) \
    X(cudlaDestroyDevice, void *device) \
    X(cudlaGetLastError, void *device) \
    X(cudlaDeviceGetAttribute, void *device, int attribute, void *value) \
    X(cudlaMemRegister, void *device, const void *memory, size_t size, void **out, uint32_t flags) \
    X(cudlaMemUnregister, void *device, const void *memory) \
    X(cudlaModuleLoadFromMemory, void *device, const void *image, size_t size, void **module, \
      uint32_t flags) \
    X(cudlaModuleGetAttributes, void *module, int attribute, void *value) \
    X(cudlaModuleUnload, void *module, uint32_t flags) \
    X(cudlaSubmitTask, void *device, const struct dla_task *tasks, uint32_t count, void *stream, \
      uint32_t flags) \
    X(cudlaSetTaskTimeoutInMs, void *device, uint32_t ms) \
    X(cudlaImportExternalMemory, void *device, const void *description, void **out, uint32_t flags) \
    X(cudlaImportExternalSemaphore, void *device, const void *description, void **out, \
      uint32_t flags) \
    X(cudlaGetNvSciSyncAttributes, uint64_t *list, uint32_t flags)
// clang-format on

#define X(name, ...) int name(__VA_ARGS__);
DLA_FUNCTIONS(X)
#undef X
