// Modules and launches. An image is any text, such as PTX, in which ".entry NAME" declares a
// kernel. What a kernel does depends on its name:
//   add_one(int *values)  adds 1 to a value for each thread
//   sleep(uint64_t ns)    keeps its stream busy, as does any name that starts with nccl
//   trap()                leaves a sticky error in the context
//   faulty(int *error)    leaves that error, unless it is zero. It may have a prefix too
//   cutrace_stamp and cutrace_collect do what src/preload/sources/graphs/stamps.c has them do
// The first two may have a suffix. Any other does nothing, and its launch takes no lock.
#include "base/os/peek.h"
#include "sim.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ENTRY ".entry "
enum {
    MAX_THREADS_PER_BLOCK = 1024,
    HANDLE_COUNT = 1 << 17
};

struct kernel {
    struct object object;
    char *name, *params;
    void (*run)(const struct operation *operation);
};

struct module {
    struct object object;
    size_t count;
    struct kernel *handles; // A function and a library kernel for each entry.
    void *global;           // Its one variable, by any name. It has room for 64 KiB.
};

// Handles are handed out like a stack, so that they are reused after an unload.
static struct kernel handles[HANDLE_COUNT];
static size_t handles_used;

static void run_add_one(const struct operation *operation)
{
    for (uint64_t i = 0; i < operation->size; i++)
        ((int *)operation->target)[i]++;
}

static void run_sleep(const struct operation *operation)
{
    uint64_t ns = (uintptr_t)operation->target;
    nanosleep(&(struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)}, NULL);
}

static void run_trap(const struct operation *operation)
{
    operation->stream->object.context->sticky_error = LAUNCH_FAILED;
}

static void run_faulty(const struct operation *operation)
{
    int error = *(_Atomic int *)operation->target;
    if (!error)
        return;
    sim_dump_core_of_fault();
    if (!getenv("SIM_HIDES_FAULTS"))
        operation->stream->object.context->sticky_error = error;
}

static void run_stamp(const struct operation *operation)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *(uint64_t *)operation->target = (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void run_collect(const struct operation *operation)
{
    memcpy(operation->target, operation->source, operation->size * sizeof(uint64_t));
}

static void add_handle(enum kind kind, const char *name)
{
    struct kernel *kernel = &handles[handles_used++];
    free(kernel->name);
    free(kernel->params);
    *kernel = (struct kernel){{.kind = kind}, .name = strndup(name, strcspn(name, " (\n"))};
    const char *params = name + strlen(kernel->name);
    kernel->params = *params == '(' ? strndup(params, strcspn(params, ")")) : NULL;
    if (strncmp(kernel->name, "add_one", strlen("add_one")) == 0)
        kernel->run = run_add_one;
    else if (strncmp(kernel->name, "sleep", 5) == 0 || strncmp(kernel->name, "nccl", 4) == 0)
        kernel->run = run_sleep;
    else if (strcmp(kernel->name, "trap") == 0)
        kernel->run = run_trap;
    else if (strstr(kernel->name, "faulty"))
        kernel->run = run_faulty;
    else if (strcmp(kernel->name, "cutrace_stamp") == 0)
        kernel->run = run_stamp;
    else if (strcmp(kernel->name, "cutrace_collect") == 0)
        kernel->run = run_collect;
}

int cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER(cuModuleLoadData, NEEDS_CONTEXT);
    REQUIRE(module && image, INVALID_VALUE);
    LOCKED();
    if (strstr(image, "cutrace_stamp"))
        sim_wait_for_context(sim_current_context());
    *module = sim_create(MODULE, sizeof **module, sim_current_context());
    (*module)->handles = &handles[handles_used];
    for (const char *at = image; (at = strstr(at, ENTRY)); (*module)->count++) {
        REQUIRE(handles_used + 2 <= HANDLE_COUNT, OUT_OF_MEMORY);
        at += strlen(ENTRY);
        add_handle(FUNCTION_HANDLE, at);
        add_handle(KERNEL_HANDLE, at);
    }
    return SUCCESS;
}

int cuModuleUnload(CUmodule module)
{
    ENTER(cuModuleUnload, NEEDS_CONTEXT);
    REQUIRE(sim_is(module, MODULE), INVALID_HANDLE);
    LOCKED();
    module->object.kind = DEAD;
    for (size_t i = 0; i < 2 * module->count; i++)
        module->handles[i].object.kind = DEAD;
    while (handles_used > 0 && handles[handles_used - 1].object.kind == DEAD)
        handles_used--;
    return SUCCESS;
}

static int find_handle(CUfunction *found, CUmodule module, const char *name, bool is_kernel)
{
    REQUIRE(sim_is(module, MODULE), INVALID_HANDLE);
    REQUIRE(found && name, INVALID_VALUE);
    for (size_t i = 0; i < module->count; i++) {
        if (strcmp(module->handles[2 * i].name, name) == 0) {
            *found = &module->handles[2 * i + is_kernel];
            return SUCCESS;
        }
    }
    return NOT_FOUND;
}

static int list_handles(CUfunction *list, unsigned count, CUmodule module, bool is_kernel)
{
    REQUIRE(sim_is(module, MODULE), INVALID_HANDLE);
    REQUIRE(list && count <= module->count, INVALID_VALUE);
    for (size_t i = 0; i < count; i++)
        list[i] = &module->handles[2 * i + is_kernel];
    return SUCCESS;
}

int cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER(cuModuleGetFunction, NEEDS_CONTEXT);
    return find_handle(function, module, name, false);
}

int cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    ENTER(cuModuleGetGlobal_v2, NEEDS_CONTEXT);
    REQUIRE(sim_is(module, MODULE) && name, INVALID_HANDLE);
    if (size)
        *size = sizeof(int);
    module->global = module->global ?: calloc(64, KIB);
    *address = (uintptr_t)module->global;
    return SUCCESS;
}

int cuLibraryGetKernel(CUfunction *kernel, CUmodule library, const char *name)
{
    ENTER(cuLibraryGetKernel, NEEDS_INIT);
    return find_handle(kernel, library, name, true);
}

int cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module)
{
    ENTER(cuModuleEnumerateFunctions, NEEDS_CONTEXT);
    return list_handles(functions, count, module, false);
}

int cuLibraryEnumerateKernels(CUfunction *kernels, unsigned count, CUmodule library)
{
    ENTER(cuLibraryEnumerateKernels, NEEDS_INIT);
    return list_handles(kernels, count, library, true);
}

int cuKernelGetFunction(CUfunction *function, CUfunction kernel)
{
    ENTER(cuKernelGetFunction, NEEDS_CONTEXT);
    REQUIRE(sim_is(kernel, KERNEL_HANDLE), INVALID_HANDLE);
    *function = kernel - 1;
    return SUCCESS;
}

// An attribute's value is ten times its number, so that a test can predict it.
int cuFuncGetAttribute(int *value, int attribute, CUfunction function)
{
    ENTER(cuFuncGetAttribute, NEEDS_INIT);
    REQUIRE(sim_is(function, FUNCTION_HANDLE), INVALID_HANDLE);
    *value = 10 * attribute;
    return SUCCESS;
}

// A parameter is ".param .u32 NAME", ".param .u64 NAME", or bytes that end in "[SIZE]".
int cuFuncGetParamInfo(CUfunction function, size_t position, size_t *offset, size_t *size)
{
    ENTER(cuFuncGetParamInfo, NEEDS_INIT);
    REQUIRE(sim_is(function, FUNCTION_HANDLE), INVALID_HANDLE);
    const char *at = function->params ?: "";
    *offset = *size = 0;
    for (size_t i = 0; i <= position; i++) {
        REQUIRE((at = strstr(at, ".param .")), INVALID_VALUE);
        at += strlen(".param .");
        size_t own =
            *at == 'u' ? strtoul(at + 1, NULL, 10) / 8 : strtoul(strchr(at, '[') + 1, NULL, 10);
        *offset = round_up(*offset + *size, own == 4 ? 4 : 8);
        *size = own;
    }
    return SUCCESS;
}

int cuFuncGetName(const char **name, CUfunction function)
{
    ENTER(cuFuncGetName, NEEDS_INIT);
    REQUIRE(sim_is(function, FUNCTION_HANDLE), INVALID_HANDLE);
    *name = function->name;
    return SUCCESS;
}

int cuKernelGetName(const char **name, CUfunction kernel)
{
    ENTER(cuKernelGetName, NEEDS_INIT);
    REQUIRE(sim_is(kernel, KERNEL_HANDLE), INVALID_HANDLE);
    *name = kernel->name;
    return SUCCESS;
}

// This is the one callback that runs on the caller's thread, inside the call.
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction function,
                                     shared_memory_function *shared_for, size_t shared_bytes,
                                     int limit)
{
    ENTER(cuOccupancyMaxPotentialBlockSize, NEEDS_CONTEXT);
    REQUIRE(sim_is(function, FUNCTION_HANDLE), INVALID_HANDLE);
    *block = limit ?: MAX_THREADS_PER_BLOCK;
    *grid = 1 + (int)(shared_for ? shared_for(*block) : shared_bytes);
    return SUCCESS;
}

int sim_describe_launch(const struct launch_config *config, CUfunction function, void **arguments,
                        struct operation *operation)
{
    REQUIRE(sim_is(function, FUNCTION_HANDLE) || sim_is(function, KERNEL_HANDLE), INVALID_HANDLE);
    uint64_t blocks = (uint64_t)config->grid[0] * config->grid[1] * config->grid[2];
    uint64_t threads = (uint64_t)config->block[0] * config->block[1] * config->block[2];
    REQUIRE(blocks > 0 && threads > 0 && threads <= MAX_THREADS_PER_BLOCK, INVALID_VALUE);
    *operation = (struct operation){function->run, .size = blocks * threads, .kernel = function};
    memcpy(operation->shape, config, sizeof operation->shape);
    if (function->run && function->run != run_trap) {
        REQUIRE(arguments, INVALID_VALUE);
        memcpy(&operation->target, arguments[function->run == run_collect], sizeof(void *));
    }
    if (function->run == run_collect) {
        memcpy(&operation->source, arguments[0], sizeof(void *));
        operation->size = min_u64(operation->size, *(const uint32_t *)arguments[2]);
    }
    return SUCCESS;
}

static int launch(const struct launch_config *config, CUfunction function, void **arguments,
                  bool per_thread)
{
    struct operation operation;
    PASS_ON(sim_describe_launch(config, function, arguments, &operation));
    // One test gives a list that cannot be read to its end.
    size_t size = config->attribute_count * sizeof *config->attributes;
    bool is_readable = size && peek_is_readable((uintptr_t)config->attributes, size, false);
    for (unsigned i = 0; is_readable && i < config->attribute_count; i++)
        operation.overlaps |=
            config->attributes[i].id == ATTRIBUTE_OVERLAPS && config->attributes[i].value[0];
    return sim_enqueue(sim_stream(config->stream, per_thread), operation);
}

#define DEFINE_LAUNCH(symbol, per_thread)                                                          \
    int symbol(LAUNCH_PARAMETERS)                                                                  \
    {                                                                                              \
        ENTER(symbol, NEEDS_CONTEXT);                                                              \
        REQUIRE(!arguments || !extra, INVALID_VALUE);                                              \
        struct launch_config config = {{grid_x, grid_y, grid_z},                                   \
                                       {block_x, block_y, block_z},                                \
                                       shared_bytes,                                               \
                                       .stream = stream};                                          \
        return launch(&config, function, arguments, per_thread);                                   \
    }
DEFINE_LAUNCH(cuLaunchKernel, false)
DEFINE_LAUNCH(cuLaunchKernel_ptsz, true)

int cuLaunchKernelEx(const struct launch_config *config, CUfunction function, void **arguments,
                     void **extra)
{
    ENTER(cuLaunchKernelEx, NEEDS_CONTEXT);
    REQUIRE(config && (!arguments || !extra), INVALID_VALUE);
    return launch(config, function, arguments, false);
}
