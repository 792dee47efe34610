// Calls the driver before cutrace's constructor, and after every exit handler of cutrace's.
#include "../sim/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void after_everything(int status, void *unused)
{
    (void)unused;
    for (int i = 0, count; i < 300; i++)
        status = cuDeviceGetCount(&count);
    printf("last: %d\n", status);
    for (int i = 0, version; i < 300; i++)
        cuDriverGetVersion(&version);
}

__attribute__((constructor)) static void before_main(void)
{
    on_exit(after_everything, NULL);
    int (*get_version)(int *) = dlsym(RTLD_DEFAULT, "cuDriverGetVersion");
    for (int i = 0, version; i < 1000; i++)
        get_version(&version);
    printf("first: %d\n", cuInit(0));
}

__attribute__((destructor)) static void after_main(void)
{
    printf("destructor: %d\n", cuCtxSynchronize());
}
