// Random calls on many threads, beside a simple model of what they leave behind. Threads free each
// other's memory, and the driver hands freed addresses out again before those frees have returned.
#include "scenario.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    MAX_THREADS = 64,
    SHELF_SIZE = 256,
    PAGE = 64
};

enum model_kind {
    DEVICE,
    MANAGED,
    PINNED,
    ARRAY,
    ASYNC,
    VIRTUAL,
    KINDS
};

struct thing {
    enum model_kind kind;
    uint64_t handle, size;
    CUdeviceptr range;
    int handles, mappings; // Of virtual memory.
};

static struct {
    _Atomic long bytes, count, torn_down_bytes;
} model[KINDS];
static _Atomic(struct thing *) shelf[SHELF_SIZE];
static _Atomic long mistakes;
static CUcontext primary;
static long steps;

static struct thing *make(unsigned *seed)
{
    struct thing *thing = calloc(1, sizeof *thing);
    EXPECT(thing);
    *thing = (struct thing){(enum model_kind)(rand_r(seed) % KINDS),
                            .size = 1 + (uint64_t)rand_r(seed) % PAGE};
    uint64_t *out = &thing->handle, size = thing->size;
    const struct array_description bytes = {size, .format = 1, .channels = 1};
    if (thing->kind == DEVICE)
        OK(cuMemAlloc_v2(out, size));
    else if (thing->kind == MANAGED)
        OK(cuMemAllocManaged(out, size, 1));
    else if (thing->kind == PINNED)
        OK(cuMemHostAlloc((void **)out, size, 0));
    else if (thing->kind == ARRAY)
        OK(cuArray3DCreate_v2(out, &bytes));
    else if (thing->kind == ASYNC)
        OK(cuMemAllocAsync(out, size, NULL));
    else
        OK(cuMemCreate(out, size, &(struct memory_properties){.location_type = 1}, 0) ||
           cuMemAddressReserve(&thing->range, (size_t)2 * PAGE, 0, 0, 0));
    thing->handles = 1;
    model[thing->kind].bytes += (long)size;
    model[thing->kind].count++;
    return thing;
}

// Returns whether the memory is gone.
static bool step_virtual(struct thing *thing, unsigned *seed)
{
    int choice = rand_r(seed) % 4;
    if (choice == 0 && thing->handles && thing->mappings < 2) {
        OK(cuMemMap(thing->range + (size_t)thing->mappings++ * PAGE, thing->size, 0, thing->handle,
                    0));
    } else if (choice == 1 && thing->mappings) {
        OK(cuMemRetainAllocationHandle(&thing->handle, thing->range));
        thing->handles++;
    } else if (thing->mappings && (choice == 2 || !thing->handles)) {
        OK(cuMemUnmap(thing->range, (size_t)2 * PAGE));
        thing->mappings = 0;
    } else {
        OK(cuMemRelease(thing->handle));
        thing->handles--;
    }
    return !thing->handles && !thing->mappings;
}

static bool release(struct thing *thing, unsigned *seed)
{
    union {
        uint64_t word;
        void *pointer;
    } handle = {thing->handle};
    if (thing->kind == VIRTUAL)
        return step_virtual(thing, seed) &&
               cuMemAddressFree(thing->range, (size_t)2 * PAGE) == SUCCESS;
    if (thing->kind == PINNED && rand_r(seed) % 8 == 0)
        mistakes += cuMemFree_v2(handle.word) != SUCCESS;
    if (thing->kind == PINNED)
        OK(cuMemFreeHost(handle.pointer));
    else if (thing->kind == ARRAY)
        OK(cuArrayDestroy(handle.word));
    else if (thing->kind != MANAGED && rand_r(seed) % 2)
        OK(cuMemFreeAsync(handle.word, NULL));
    else
        OK(cuMemFree_v2(handle.word));
    return true;
}

static void use_own_context(unsigned *seed)
{
    CUcontext context;
    OK(cuCtxCreate_v2(&context, 0, rand_r(seed) % 2));
    for (int i = 0; i < 3; i++) {
        struct thing *thing = make(seed);
        model[thing->kind].torn_down_bytes += thing->kind < ASYNC ? (long)thing->size : 0;
        free(thing);
    }
    OK(cuCtxDestroy_v2(context));
}

static void *run_thread(void *seed)
{
    OK(cuCtxSetCurrent(primary));
    struct thing *held = NULL;
    for (long step = 0; step < steps; step++) {
        if (rand_r(seed) % 200 == 0)
            use_own_context(seed);
        held = atomic_exchange(&shelf[rand_r(seed) % SHELF_SIZE], held ?: make(seed));
        if (held && release(held, seed)) {
            model[held->kind].bytes -= (long)held->size;
            model[held->kind].count--;
            free(held);
            held = NULL;
        }
    }
    free(held);
    return NULL;
}

static void yield(void)
{
    sched_yield();
}

// Arguments: the seed, the threads, and the steps of each.
SCENARIO(leak_model)
{
    static const char *const names[] = {"device", "managed", "pinned", "array", "async", "virtual"};
    pthread_t threads[MAX_THREADS];
    unsigned seeds[MAX_THREADS];
    long count = number_in(arguments[1]);
    steps = number_in(arguments[2]);
    EXPECT(count <= MAX_THREADS);
    OK(cuInit(0) || cuDevicePrimaryCtxRetain(&primary, 0));
    sim_after_each_release(yield);
    for (long i = 0; i < count; i++) {
        seeds[i] = (unsigned)(number_in(arguments[0]) * MAX_THREADS + i);
        OK(pthread_create(&threads[i], NULL, run_thread, &seeds[i]));
    }
    for (long i = 0; i < count; i++)
        OK(pthread_join(threads[i], NULL));
    printf("{\"mistakes\": %ld", mistakes);
    for (size_t kind = 0; kind < KINDS; kind++)
        printf(", \"%s\": [%ld, %ld, %ld]", names[kind], model[kind].bytes, model[kind].count,
               model[kind].torn_down_bytes);
    puts("}");
}
