// Another preload, in the manner of GPU-sharing tools: it halves the memory that a program sees.
// It finds the driver through RTLD_NEXT, or through a handle if INTERPOSER_USES_HANDLE is set.
// With HOOKS_DLSYM it also answers look-ups, and asks glibc's dlsym directly.
#include "../sim/driver.h"
#include "preload/hook/abi.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef HOOKS_DLSYM
static void *look_up(void *handle, const char *name)
{
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", OLDEST_DLSYM_VERSION);
    void *volatile found = real(handle, name);
    return found;
}
#else
#define look_up dlsym
#endif

static void *find(const char *name)
{
    void *handle = getenv("INTERPOSER_USES_HANDLE") ? dlopen("libcuda.so.1", RTLD_NOW) : RTLD_NEXT;
    void *volatile found = look_up(handle, name);
    return found;
}

static int halved_memory(size_t *available, size_t *total)
{
    int result = ((__typeof__(cuMemGetInfo_v2) *)find("cuMemGetInfo_v2"))(available, total);
    *total /= 2;
    return result;
}

int cuMemGetInfo_v2(size_t *available, size_t *total)
{
    return halved_memory(available, total);
}

int cuCtxGetDevice(int *device)
{
    return ((__typeof__(cuCtxGetDevice) *)find("cuCtxGetDevice"))(device);
}

#ifdef HOOKS_DLSYM
void *dlsym(void *handle, const char *name)
{
    return strcmp(name, "cuMemGetInfo_v2") == 0 ? halved_memory : look_up(handle, name);
}
#endif
