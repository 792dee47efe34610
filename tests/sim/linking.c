// The linker joins texts. Options are accepted and ignored.
#include "base/os/files.h"
#include "sim.h"

#include <stdio.h>
#include <string.h>

static char linked[1 << 14];

int cuLinkCreate_v2(unsigned count, void *options, void *values, uint64_t *state)
{
    ENTER(cuLinkCreate_v2, NEEDS_CONTEXT);
    REQUIRE(!count || (options && values), INVALID_VALUE);
    linked[0] = '\0';
    return sim_make(OTHER_HANDLE, 1, state);
}

int cuLinkAddData_v2(uint64_t state, int type, const char *text, size_t size)
{
    ENTER(cuLinkAddData_v2, NEEDS_CONTEXT);
    REQUIRE(state && type, INVALID_VALUE);
    snprintf(linked + strlen(linked), sizeof linked - strlen(linked), "%.*s", (int)size, text);
    return SUCCESS;
}

int cuLinkAddFile_v2(uint64_t state, int type, const char *path)
{
    ENTER(cuLinkAddFile_v2, NEEDS_CONTEXT);
    size_t used = strlen(linked);
    return state && type && file_read_text(path, linked + used, sizeof linked - used) ? SUCCESS
                                                                                      : NOT_FOUND;
}

int cuLinkComplete(uint64_t state, const void **image, size_t *size)
{
    ENTER(cuLinkComplete, NEEDS_CONTEXT);
    *image = linked;
    *size = strlen(linked);
    return state ? SUCCESS : INVALID_HANDLE;
}

int cuModuleLoadDataEx(CUmodule *module, const void *image)
{
    ENTER(cuModuleLoadDataEx, NEEDS_CONTEXT);
    return cuModuleLoadData(module, image);
}
