// A native frame between two others. The tests build it with various names and flags.
#include "../sim/driver.h"

#include <pthread.h>

#ifndef INNER
#define INNER relay_inner
#endif

void relay(void (*function)(void));
void allocate_on_new_thread(CUcontext context);

static __attribute__((noinline)) void INNER(void (*function)(void))
{
    function();
    __asm__ volatile("");
}

void relay(void (*function)(void))
{
    INNER(function);
    __asm__ volatile("");
}

static void *allocate(void *context)
{
    CUdeviceptr pointer;
    pthread_setname_np(pthread_self(), "backward");
    cuCtxSetCurrent(context);
    cuMemAlloc_v2(&pointer, 900);
    return NULL;
}

void allocate_on_new_thread(CUcontext context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, allocate, context) == 0)
        pthread_join(thread, NULL);
}
