// The names of CUfunction and CUkernel handles. They are learnt on the calling thread, because a
// handle may be gone, or mean another kernel, by the time the writer sees it. Takes no lock.
#pragma once

#include "record/pointees.h"

void kernel_names_learn(const uint64_t *handle, const char *name, bool is_library_kernel);
void kernel_names_alias(const uint64_t *function, uint64_t kernel);
// After an unload, each handle is checked with the driver at its next use.
void kernel_names_doubt_all(void);
// Zero if the name is unknown.
name_id kernel_name_of_call(const struct finished_call *call);
