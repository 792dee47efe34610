// The names of CUfunction and CUkernel handles. They are learnt on the calling thread, because a
// handle may be gone, or mean another kernel, by the time the writer sees it. Takes no lock.
#pragma once

#include "record/pointees.h"

void kernel_names_learn(const uint64_t *handle, const char *name, bool is_library_kernel);
void kernel_names_alias(const uint64_t *function, uint64_t kernel);
// After an unload, each handle is checked with the driver at its next use.
void kernel_names_doubt_all(void);
// Zero if the name is unknown. Only a handle that the driver has just accepted is asked about.
name_id kernel_name(uint64_t handle, bool was_accepted);

struct launched_kernel {
    name_id name;
    bool is_first_launch;
};

// For a launch that succeeded.
struct launched_kernel kernel_launched(uint64_t handle);

// A CUfunction_attribute of either kind of handle, after kernel_name() has seen it. 0 if unknown.
uint32_t kernel_attribute(uint64_t handle, int attribute, int device);

// Likewise. It fails past the last parameter, and gives CUDA_ERROR_NOT_SUPPORTED before CUDA 12.4.
int kernel_param_layout(uint64_t handle, unsigned position, uint64_t *offset, uint64_t *size);

static ALWAYS_INLINE name_id kernel_name_of_call(const struct finished_call *call)
{
    struct api_place place = call->function->kernel;
    if (place.size)
return kernel_name(place_read(call, place, 0), call->succeeded);
return UNLIKELY(call->function->work_name) ? names_add(call->function->work_name) : 0;
}
