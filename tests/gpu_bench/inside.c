// Reaches into the libcutrace.so of this process.
#include "pool/pool.h"
#include "switch.h"

#include <dlfcn.h>

uint64_t inside_count_calls(size_t recording_offset)
{
    Dl_info library;
    if (!recording_offset || !dladdr(dlvsym(RTLD_DEFAULT, "cuInit", "CUTRACE"), &library))
        return 0;
    const struct pool *pool =
        ((const struct recording *)((char *)library.dli_fbase + recording_offset))->pool;
    uint64_t calls = 0;
    for (size_t i = 0; pool && i < pool->touched_queues; i++) {
        calls += pool->queues[i].begun_calls;
        for (size_t getter = 0; getter < API_GETTER_COUNT; getter++)
            calls += pool->queues[i].getters[getter].folded;
    }
    return calls;
}
