// A plugin that is linked with the driver. Loaded with local scope, it hides it from RTLD_NEXT.
#include "../sim/driver.h"

#include <dlfcn.h>

typedef int entry(int unused);
entry plugin_linked, plugin_deep, plugin_default, plugin_next, plugin_runpath;

static int version_by(int (*function)(int *))
{
    int version = -1;
    return function && function(&version) == 0 ? version : -1;
}

int plugin_linked(int unused)
{
    return version_by(cuDriverGetVersion) + unused;
}

int plugin_deep(int unused)
{
    return version_by(cuDriverGetVersion) - unused;
}

int plugin_default(int unused)
{
    return version_by(dlsym(RTLD_DEFAULT, "cuDriverGetVersion")) + unused;
}

// Both look-ups work only if dlsym still sees this library as its caller.
int plugin_next(int unused)
{
    return version_by(dlsym(RTLD_NEXT, "cuDriverGetVersion")) + unused +
           (dlsym(RTLD_NEXT, "sim_calls") && dlsym(RTLD_DEFAULT, "plugin_next"));
}

// Only this library's RUNPATH leads to that one.
int plugin_runpath(int unused)
{
    return (dlopen("libprivate.so", RTLD_NOW) != NULL) + unused;
}
