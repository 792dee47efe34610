// A replacement for malloc that finds the real one through dlsym, and prints how often it ran.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static _Atomic long calls;

void *malloc(size_t size)
{
    static _Atomic(void *) real;
    if (!real)
        real = dlsym(RTLD_NEXT, "malloc");
    calls++;
    return ((void *(*)(size_t))real)(size);
}

__attribute__((destructor)) static void print_calls(void)
{
    printf("malloc ran %ld times\n", calls);
}
