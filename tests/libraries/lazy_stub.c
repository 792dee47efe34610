// Like TensorFlow's stubs: it defines a driver function, and loads the driver at the first call.
#include "../sim/driver.h"

#include <dlfcn.h>

int stub_entry(int unused);

int cuDriverGetVersion(int *version)
{
    int (*real)(int *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDriverGetVersion");
    int result = real(version);
    ++*version;
    return result;
}

int stub_entry(int unused)
{
    int version = unused;
    return cuDriverGetVersion(&version) ?: version;
}
