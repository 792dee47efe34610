// Acts as NVTX's headers do: it asks for a tool, lets it fill tables, and calls through them.
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>

enum {
    CORE = 1,
    DOMAINS = 5,
    CORE_START = 5,
    CORE_STOP = 7,
    CORE_PUSH = 9,
    CORE_POP = 11,
    SLOTS = 16
};

static void *functions[SLOTS];
void *nvtx_domain_functions[SLOTS];

static int get_functions(int module, void ****table, unsigned *last)
{
    static void **places[2][SLOTS + 1];
    for (int i = 1; i < SLOTS; i++)
        places[module == CORE][i] = &(module == CORE ? functions : nvtx_domain_functions)[i];
    *table = places[module == CORE];
    *last = SLOTS - 1;
    return module == CORE || module == DOMAINS;
}

static const void *get_table(uint32_t id)
{
    static const struct {
        size_t size;
        void *get_functions;
    } callbacks = {sizeof callbacks, get_functions};
    return id == 1 ? &callbacks : NULL;
}

void *nvtx_attach_tool(void)
{
    const char *path = getenv("NVTX_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_LAZY) : NULL;
    if (tool)
        EXPECT(((int (*)(void *))dlsym(tool, "InitializeInjectionNvtx2"))(get_table));
    return tool;
}

static uint64_t call(int id, const void *argument)
{
    return functions[id] ? ((uint64_t(*)(const void *))functions[id])(argument) : 0;
}

static struct gpu gpu;

static void *work_without_a_range(void *unused)
{
    OK(cuCtxSetCurrent(gpu.context));
    OK(gpu_launch(gpu.sleep, NULL, 10000000));
    return unused;
}

static void *work_in_own_range(void *unused)
{
    call(CORE_PUSH, "loader");
    work_without_a_range(unused);
    call(CORE_POP, NULL);
    return unused;
}

SCENARIO(annotates)
{
    nvtx_attach_tool();
    call(CORE_PUSH, "gone before CUDA");
    call(CORE_POP, NULL);
    call(CORE_PUSH, "main");
    if (arguments[0])
        return;
    gpu = gpu_start();
    uint64_t epoch = call(CORE_START, "epoch");
    for (int step = 0; step < 3; step++) {
        call(CORE_PUSH, "step");
        call(CORE_PUSH, "forward");
        OK(gpu_launch(gpu.sleep, NULL, 5000000));
        call(CORE_POP, NULL);
        for (int i = 0; i < 2; i++) {
            pthread_t thread;
            OK(pthread_create(&thread, NULL, i ? work_in_own_range : work_without_a_range, NULL));
            OK(pthread_join(thread, NULL));
        }
        call(CORE_POP, NULL);
    }
    if (functions[CORE_STOP])
        ((void (*)(uint64_t))functions[CORE_STOP])(epoch);
    OK(cuCtxSynchronize());
    for (int depth = 0; depth < 70; depth++)
        call(CORE_PUSH, "deep");
    for (int depth = 0; depth < 75; depth++)
        call(CORE_POP, NULL);
}

void nvtx_push(const char *name)
{
    nvtx_attach_tool();
    if (functions[CORE_PUSH])
        ((int (*)(const char *))functions[CORE_PUSH])(name);
}

void nvtx_pop(void)
{
    if (functions[CORE_POP])
        ((int (*)(void))functions[CORE_POP])();
}

void nvtx_blink(void)
{
    if (functions[CORE_START])
        ((void (*)(uint64_t))functions[CORE_STOP])(call(CORE_START, "blink"));
}
