// Loops of single calls, and a program that times its own start. Both find the driver as the
// runtime does.
#include "../sim/driver.h"
#include "now.h"
#include "preload/hook/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define EMPTY ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n"
#define OWN(name) ((__typeof__(name) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))
#define OK(call) ((call) ? abort() : (void)0)

static CUfunction empty;
static __typeof__(cuLaunchKernel) *launch;
static __typeof__(cuCtxGetCurrent) *get_context;
static __typeof__(cuCtxSynchronize) *synchronize;

void calls_prepare(void);
void calls_prepare(void)
{
    CUmodule module;
    OK(OWN(cuModuleLoadData)(&module, EMPTY) || OWN(cuModuleGetFunction)(&empty, module, "empty"));
    launch = OWN(cuLaunchKernel);
    get_context = OWN(cuCtxGetCurrent);
    synchronize = OWN(cuCtxSynchronize);
}

// These return seconds.
double calls_launch(int count);
double calls_launch(int count)
{
    double start = now();
    for (int i = 0; i < count; i++)
        OK(launch(empty, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    double seconds = now() - start;
    OK(synchronize());
    return seconds;
}

double calls_get(int count);
double calls_get(int count)
{
    CUcontext context;
    double start = now();
    for (int i = 0; i < count; i++)
        OK(get_context(&context));
    return now() - start;
}

// Prints the time at which its first kernel has run, less what the driver took to load and start.
// That part passes cutrace by, and varies by more than all the rest.
int main(void)
{
    void *(*glibc_dlsym)(void *, const char *) =
        dlvsym(RTLD_DEFAULT, "dlsym", OLDEST_DLSYM_VERSION);
    CUcontext context;
    double start = now();
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function;
    OK(((__typeof__(cuInit) *)glibc_dlsym(driver, "cuInit"))(0));
    __typeof__(cuDevicePrimaryCtxRetain) *retain = glibc_dlsym(driver, "cuDevicePrimaryCtxRetain");
    OK(retain(&context, 0));
    double drivers_own = now() - start;

    __typeof__(cuGetProcAddress) *look_up = OWN(cuGetProcAddress);
#define FUNCTION(symbol, name, ...) look_up(#name, &function, 12000, 0);
#include "api/rows.h"
    OK(OWN(cuInit)(0) || OWN(cuDevicePrimaryCtxRetain)(&context, 0) ||
       OWN(cuCtxSetCurrent)(context));
    calls_prepare();
    calls_launch(1);
    printf("%.9f\n", now() - drivers_own);
    return 0;
}
