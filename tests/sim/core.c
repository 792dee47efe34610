// The rules that every call meets, injected errors, devices and contexts.
#include "sim.h"

#include "base/os/shield.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CONTEXT_DEPTH = 16
};

pthread_mutex_t sim_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t sim_changed = PTHREAD_COND_INITIALIZER;
_Atomic(struct object *) sim_objects;
__thread bool sim_is_in_callback;

static _Atomic int state_error = NOT_INITIALIZED;
static _Atomic bool is_forked, is_shielded, is_counting = true;
static _Atomic unsigned long call_counts[API_FUNCTION_COUNT + 1];
static struct {
    _Atomic int remaining;
    _Atomic int status;
    void (*_Atomic visitor)(void);
} injected[API_FUNCTION_COUNT + 1];
static struct {
    struct context *context;
    int references;
} primaries[DEVICE_COUNT];
static __thread struct context *context_stack[MAX_CONTEXT_DEPTH + 1];
static __thread int context_depth;

static _Atomic unsigned long green_misuses;
static void (*_Atomic watcher)(const struct api_function *function);

void sim_hold_off_signals(void)
{
    is_shielded = true;
}

pthread_mutex_t *sim_take_lock(void)
{
    if (is_shielded)
        shield_raise();
    pthread_mutex_lock(&sim_lock);
    return &sim_lock;
}

void sim_unlock(pthread_mutex_t **held)
{
    pthread_mutex_unlock(*held);
    if (is_shielded)
        shield_lower();
}

unsigned long sim_green_misuses(void)
{
    return green_misuses;
}

void sim_inject_error(const char *symbol, int status, unsigned count)
{
    injected[api_find(symbol)].status = status;
    injected[api_find(symbol)].remaining = (int)count;
}

void sim_inside_next_call(const char *symbol, void (*function)(void))
{
    injected[api_find(symbol)].visitor = function;
}

void sim_watch_calls(void (*function)(const struct api_function *))
{
    watcher = function;
}

unsigned long sim_calls(const char *symbol)
{
    return call_counts[api_find(symbol)];
}

void sim_stop_counting(void)
{
    is_counting = false;
}

struct context *sim_current_context(void)
{
    return context_stack[context_depth];
}

int sim_enter(enum api_id id, enum need need)
{
    if (is_counting)
        call_counts[id]++;
    if (watcher)
        watcher(&api_functions[id]);
    void (*visitor)(void) = injected[id].visitor;
    if (visitor) {
        injected[id].visitor = NULL;
        visitor();
    }
    if (injected[id].remaining > 0 && injected[id].remaining-- > 0)
        return injected[id].status;
    if (need == NEEDS_NOTHING)
        return SUCCESS;
    PASS_ON(state_error);
    REQUIRE(!sim_is_in_callback, NOT_PERMITTED);
    if (need == NEEDS_INIT)
        return SUCCESS;
    struct context *context = sim_current_context();
    return sim_is(context, CONTEXT) ? context->sticky_error : INVALID_CONTEXT;
}

void *sim_create(enum kind kind, size_t size, struct context *context)
{
    shield_raise();
    struct object *object = calloc(1, size);
    shield_lower();
    if (!object)
        abort();
    static _Atomic uint64_t last_id;
    *object = (struct object){kind, context, sim_objects, ++last_id};
    while (!atomic_compare_exchange_weak(&sim_objects, &object->next, object))
        continue;
    return object;
}

bool sim_is(const void *handle, enum kind kind)
{
    return (uintptr_t)handle >= 4096 && ((const struct object *)handle)->kind == kind;
}

static void shut_down(void)
{
    state_error = DEINITIALIZED;
}

static void disown_in_child(void)
{
    is_forked = true;
    state_error = NOT_INITIALIZED;
}

static void initialise_once(void)
{
    state_error = SUCCESS;
    atexit(shut_down);
    pthread_atfork(NULL, NULL, disown_in_child);
}

int cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ENTER(cuInit, NEEDS_NOTHING);
    REQUIRE(flags == 0, INVALID_VALUE);
    REQUIRE(!getenv("SIM_NO_DEVICE"), NO_DEVICE);
    REQUIRE(!is_forked, NOT_INITIALIZED);
    pthread_once(&once, initialise_once);
    return state_error;
}

int cuDriverGetVersion(int *version)
{
    ENTER(cuDriverGetVersion, NEEDS_NOTHING);
    REQUIRE(version, INVALID_VALUE);
    *version = api_table_version;
    return SUCCESS;
}

static int check_device_query(const void *output, int device)
{
    REQUIRE(output, INVALID_VALUE);
    return device >= 0 && device < DEVICE_COUNT ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetCount(int *count)
{
    ENTER(cuDeviceGetCount, NEEDS_INIT);
    REQUIRE(count, INVALID_VALUE);
    *count = DEVICE_COUNT;
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal)
{
    ENTER(cuDeviceGet, NEEDS_INIT);
    PASS_ON(check_device_query(device, ordinal));
    *device = ordinal;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int length, int device)
{
    ENTER(cuDeviceGetName, NEEDS_INIT);
    PASS_ON(check_device_query(name, device));
    snprintf(name, (size_t)length, "Simulated GPU %d%s", device,
             getenv("SIM_MIG") ? " MIG 1g.10gb" : "");
    return SUCCESS;
}

int cuDeviceGetPCIBusId(char *id, int length, int device)
{
    ENTER(cuDeviceGetPCIBusId, NEEDS_INIT);
    PASS_ON(check_device_query(id, device));
    snprintf(id, (size_t)length, "0000:0%d:00.0", device);
    return SUCCESS;
}

// An attribute's value is its own number, so that a test can predict it, unless clients check it.
int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    const int unified_addressing = 41, major = 75, minor = 76;
    ENTER(cuDeviceGetAttribute, NEEDS_INIT);
    PASS_ON(check_device_query(value, device));
    *value = attribute == major || attribute == minor ? attribute - 68 : attribute;
    *value = attribute == major && getenv("SIM_HOPPER") ? 9 : *value;
    *value = attribute == unified_addressing ? 1 : *value;
    return SUCCESS;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    ENTER(cuDeviceTotalMem_v2, NEEDS_INIT);
    PASS_ON(check_device_query(bytes, device));
    *bytes = DEVICE_MEMORY;
    return SUCCESS;
}

static struct context *create_context(int device)
{
    struct context *context = sim_create(CONTEXT, sizeof *context, NULL);
    context->device = device;
    context->legacy_stream = sim_create(STREAM, sizeof(struct stream), context);
    return context;
}

// Expects the lock.
static void destroy_context(struct context *context)
{
    for (struct object *object = sim_objects; object; object = object->next) {
        while (object->context == context && object->kind == STREAM &&
               ((struct stream *)object)->first)
            pthread_cond_wait(&sim_changed, &sim_lock);
        if (object->context == context)
            object->kind = DEAD;
    }
    context->object.kind = DEAD;
    sim_free_memory_of(context);
}

int cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
    ENTER(cuDevicePrimaryCtxRetain, NEEDS_INIT);
    PASS_ON(check_device_query(context, device));
    LOCKED();
    primaries[device].references++;
    if (!sim_is(primaries[device].context, CONTEXT))
        primaries[device].context = create_context(device);
    *context = primaries[device].context;
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER(cuDevicePrimaryCtxRelease_v2, NEEDS_INIT);
    PASS_ON(check_device_query(primaries, device));
    LOCKED();
    REQUIRE(primaries[device].references > 0, INVALID_CONTEXT);
    if (--primaries[device].references == 0 && sim_is(primaries[device].context, CONTEXT))
        destroy_context(primaries[device].context);
    return SUCCESS;
}

int cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER(cuDevicePrimaryCtxReset_v2, NEEDS_INIT);
    PASS_ON(check_device_query(primaries, device));
    LOCKED();
    if (sim_is(primaries[device].context, CONTEXT))
        destroy_context(primaries[device].context);
    return SUCCESS;
}

int cuCtxGetId(CUcontext context, uint64_t *id)
{
    ENTER(cuCtxGetId, NEEDS_INIT);
    REQUIRE(sim_is(context, CONTEXT), INVALID_CONTEXT);
    *id = context->object.id;
    return SUCCESS;
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    ENTER(cuDevicePrimaryCtxGetState, NEEDS_INIT);
    PASS_ON(check_device_query(flags && active ? flags : NULL, device));
    LOCKED();
    *flags = 0;
    *active = sim_is(primaries[device].context, CONTEXT);
    return SUCCESS;
}

static int push_context(struct context *context)
{
    REQUIRE(sim_is(context, CONTEXT), INVALID_CONTEXT);
    REQUIRE(context_depth < MAX_CONTEXT_DEPTH, OUT_OF_MEMORY);
    if (context->primary) {
        const void *other = atomic_exchange(&context->thread, &context_depth);
        green_misuses += other && other != &context_depth;
    }
    context_stack[++context_depth] = context;
    return SUCCESS;
}

int cuCtxCreate_v2(CUcontext *context, unsigned flags, int device)
{
    ENTER(cuCtxCreate_v2, NEEDS_INIT);
    PASS_ON(check_device_query(context, device));
    *context = create_context(device);
    (*context)->flags = flags;
    return push_context(*context);
}

int cuCtxGetFlags(unsigned *flags)
{
    ENTER(cuCtxGetFlags, NEEDS_CONTEXT);
    REQUIRE(flags, INVALID_VALUE);
    *flags = sim_current_context()->flags;
    return SUCCESS;
}

int cuCtxDestroy_v2(CUcontext context)
{
    ENTER(cuCtxDestroy_v2, NEEDS_INIT);
    REQUIRE(sim_is(context, CONTEXT), INVALID_CONTEXT);
    LOCKED();
    destroy_context(context);
    context_depth -= sim_current_context() == context;
    return SUCCESS;
}

// As on a real driver, its handle is also that of the context that it converts to.
int cuGreenCtxCreate(CUcontext *green, void *resources, int device, unsigned flags)
{
    (void)resources, (void)flags;
    ENTER(cuGreenCtxCreate, NEEDS_INIT);
    CUcontext primary;
    PASS_ON(cuDevicePrimaryCtxRetain(&primary, device));
    *green = create_context(device);
    (*green)->primary = primary;
    return SUCCESS;
}

int cuCtxFromGreenCtx(CUcontext *context, CUcontext green)
{
    ENTER(cuCtxFromGreenCtx, NEEDS_INIT);
    *context = green;
    return SUCCESS;
}

int cuGreenCtxDestroy(CUcontext green)
{
    ENTER(cuGreenCtxDestroy, NEEDS_INIT);
    REQUIRE(sim_is(green, CONTEXT) && green->primary, INVALID_CONTEXT);
    for (struct object *at = sim_objects; at; at = at->next)
        green_misuses += at->context == green && at->kind == STREAM &&
                         (struct stream *)at != green->legacy_stream;
    PASS_ON(cuCtxDestroy_v2(green));
    return cuDevicePrimaryCtxRelease_v2(green->device);
}

int cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER(cuCtxPushCurrent_v2, NEEDS_INIT);
    return push_context(context);
}

int cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER(cuCtxPopCurrent_v2, NEEDS_INIT);
    REQUIRE(context_depth > 0, INVALID_CONTEXT);
    if (context)
        *context = sim_current_context();
    context_depth--;
    return SUCCESS;
}

int cuCtxSetCurrent(CUcontext context)
{
    ENTER(cuCtxSetCurrent, NEEDS_INIT);
    REQUIRE(!context || sim_is(context, CONTEXT), INVALID_CONTEXT);
    context_depth -= context_depth > 0;
    return context ? push_context(context) : SUCCESS;
}

int cuCtxGetCurrent(CUcontext *context)
{
    ENTER(cuCtxGetCurrent, NEEDS_INIT);
    REQUIRE(context, INVALID_VALUE);
    *context = sim_current_context();
    return SUCCESS;
}

int cuCtxGetDevice(int *device)
{
    ENTER(cuCtxGetDevice, NEEDS_CONTEXT);
    REQUIRE(device, INVALID_VALUE);
    *device = sim_current_context()->device;
    return SUCCESS;
}
