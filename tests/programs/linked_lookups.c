// Look-ups in a program that is linked with the driver.
#include "scenario.h"

#include <dlfcn.h>

typedef int version_function(int *version);

static void call_version(void *function)
{
    int version = 0;
    EXPECT(function);
    OK(((version_function *)function)(&version));
    SHOW(version);
}

SCENARIO(every_route)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *routes[] = {cuDriverGetVersion,
                      dlsym(driver, "cuDriverGetVersion"),
                      dlsym(RTLD_DEFAULT, "cuDriverGetVersion"),
                      dlsym(RTLD_NEXT, "cuDriverGetVersion"),
                      dlsym(dlopen(NULL, RTLD_NOW), "cuDriverGetVersion"),
                      NULL,
                      NULL};
    OK(cuGetProcAddress("cuDriverGetVersion", &routes[5], 11030, 0));
    OK(cuGetProcAddress_v2("cuDriverGetVersion", &routes[6], 12000, 0, NULL));
    for (size_t i = 0; i < sizeof routes / sizeof *routes; i++) {
        call_version(routes[i]);
        SHOW(routes[i] == routes[0]);
    }
}

// For tests with another preload on cuMemGetInfo, which halves what it reports.
SCENARIO(memory_info)
{
    gpu_start();
    int (*routes[])(size_t *, size_t *) = {
        cuMemGetInfo_v2, dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemGetInfo_v2")};
    for (size_t i = 0; i < 2; i++) {
        size_t available, total;
        OK(routes[i](&available, &total));
        SHOW(total);
    }
    for (int i = 0, device; i < 1000; i++)
        OK(cuCtxGetDevice(&device));
}
