// How cutrace becomes NVTX's tool. Each library has its own copy of NVTX, whose loader asks getenv
// for a tool's path. Only that loader is ever given cutrace's, so the program sees the variable as
// it is, and a tool of its own comes first.
#pragma once

#include "base/common.h"

struct nvtx_callbacks {
    size_t size;
    int (*get_functions)(int module, void ****table, unsigned *last);
};

enum nvtx_module {
    NVTX_CORE = 1,
    NVTX_CUDA = 2,
    NVTX_RUNTIME = 4,
    NVTX_DOMAINS = 5,
    NVTX_LAST_MODULE = 6
};

// Where a copy keeps the function with this id, from 1. NULL past the module's last.
void **nvtx_entry(const struct nvtx_callbacks *callbacks, int module, unsigned id);
// functions.c: fills one copy's tables.
void nvtx_install(const struct nvtx_callbacks *callbacks);
// For those tables, as nvtxInitialize().
void nvtx_initialize(void);
