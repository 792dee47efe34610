#include "preload/sources/graphs/stamps.h"

#include "base/os/clock.h"
#include "preload/driver/driver.h"
#include "preload/sources/graphs/node_structs.h"
#include "preload/sources/timing/marks.h"

#include <sys/mman.h>

enum {
    SLOT_BYTES = MOST_MARKS * sizeof(uint64_t),
    MOST_STAMPERS = 32,
    COLLECTOR_THREADS = 256,
    // An idle device reaches an event in about 5 us.
    IDLE_WITHIN_NS = 100000,
    COMPUTE_CAPABILITY_MAJOR = 75,
    FIRST_WITH_OVERLAP = 9,
    MAPPED_FOR_DEVICE = 2
};

_Static_assert(SLOT_BYTES == 65536, "the code below has this size");
#define CODE(target, relay)                                                                        \
    target ".address_size 64\n"                                                                    \
           ".visible .global .align 8 .b8 cutrace_slots[65536];\n"                                 \
           ".visible .entry cutrace_stamp(.param .u64 slot) {\n"                                   \
           "  .reg .u64 address, now;\n"                                                           \
           "  ld.param.u64 address, [slot];\n" relay "  mov.u64 now, %globaltimer;\n"              \
           "  st.global.u64 [address], now;\n"                                                     \
           "}\n"                                                                                   \
           ".visible .entry cutrace_collect(.param .u64 from, .param .u64 to,\n"                   \
           "                                .param .u32 count) {\n"                                \
           "  .reg .u32 block, thread, index, end;\n"                                              \
           "  .reg .u64 source, target, value;\n"                                                  \
           "  .reg .pred is_inside;\n"                                                             \
           "  mov.u32 block, %ctaid.x;\n"                                                          \
           "  mov.u32 thread, %tid.x;\n"                                                           \
           "  mad.lo.u32 index, block, 256, thread;\n"                                             \
           "  ld.param.u32 end, [count];\n"                                                        \
           "  setp.lt.u32 is_inside, index, end;\n"                                                \
           "  ld.param.u64 source, [from];\n"                                                      \
           "  ld.param.u64 target, [to];\n"                                                        \
           "  mad.wide.u32 source, index, 8, source;\n"                                            \
           "  mad.wide.u32 target, index, 8, target;\n"                                            \
           "  @is_inside ld.global.u64 value, [source];\n"                                         \
           "  @is_inside st.global.u64 [target], value;\n"                                         \
           "}\n"
static const char plain_code[] = CODE(".version 6.0\n.target sm_50\n", "");
static const char relaying_code[] =
    CODE(".version 7.8\n.target sm_90\n",
         "  griddepcontrol.launch_dependents;\n  griddepcontrol.wait;\n");

// The driver frees what one holds along with its context, except the host's pages. Those stay, so
// that the poller can read them whatever becomes of the context.
static struct entry {
    struct stamper stamper;
    enum obstacle obstacle;
} entries[MOST_STAMPERS];
static size_t next_entry;
static atomic_flag is_in_use = ATOMIC_FLAG_INIT;

static enum obstacle obstacle_to_loading(void)
{
    int result = driver_await_context(clock_now_ns() + IDLE_WITHIN_NS);
    if (result == CUDA_ERROR_NOT_READY)
        return OBSTACLE_BUSY;
    return result == CUDA_SUCCESS ? NO_OBSTACLE : OBSTACLE_DRIVER;
}

static bool load(struct stamper *stamper)
{
    int device = 0, major = 0;
    DRIVER(cuCtxGetDevice, &device);
    DRIVER(cuDeviceGetAttribute, &major, COMPUTE_CAPABILITY_MAJOR, device);
    stamper->can_relay = major >= FIRST_WITH_OVERLAP;
    uint64_t module = 0;
    void *pages =
        mmap(NULL, SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stamper->copies_on_host = pages;
    return pages != MAP_FAILED &&
           DRIVER(cuModuleLoadData, &module, stamper->can_relay ? relaying_code : plain_code) ==
               CUDA_SUCCESS &&
           DRIVER(cuModuleGetFunction, &stamper->stamp, module, "cutrace_stamp") == CUDA_SUCCESS &&
           DRIVER(cuModuleGetFunction, &stamper->collect, module, "cutrace_collect") ==
               CUDA_SUCCESS &&
           DRIVER(cuModuleGetGlobal_v2, &stamper->slots, NULL, module, "cutrace_slots") ==
               CUDA_SUCCESS &&
           DRIVER(cuMemHostRegister_v2, pages, SLOT_BYTES, MAPPED_FOR_DEVICE) == CUDA_SUCCESS &&
           DRIVER(cuMemHostGetDevicePointer_v2, &stamper->copies, pages, 0) == CUDA_SUCCESS;
}

// NULL once that many contexts have had one.
static struct entry *entry_for(uint64_t context, uint64_t id)
{
    for (struct entry *entry = entries; entry < entries + next_entry; entry++)
        if (entry->stamper.context == context && entry->stamper.context_id == id)
            return entry;
    if (next_entry == MOST_STAMPERS)
        return NULL;
    entries[next_entry] =
        (struct entry){{.context = context, .context_id = id}, .obstacle = OBSTACLE_BUSY};
    return &entries[next_entry++];
}

enum obstacle stamper_get(struct stamper *stamper)
{
    uint64_t context = 0, id = 0;
    if (DRIVER(cuCtxGetCurrent, &context) != CUDA_SUCCESS ||
        DRIVER(cuCtxGetId, context, &id) != CUDA_SUCCESS)
        return OBSTACLE_DRIVER;
    if (atomic_flag_test_and_set(&is_in_use))
        return OBSTACLE_BUSY;
    struct entry *entry = entry_for(context, id);
    if (entry && entry->obstacle == OBSTACLE_BUSY)
        entry->obstacle =
            obstacle_to_loading() ?: (load(&entry->stamper) ? NO_OBSTACLE : OBSTACLE_DRIVER);
    enum obstacle obstacle = entry ? entry->obstacle : OBSTACLE_CONTEXTS;
    if (!obstacle)
        *stamper = entry->stamper;
    atomic_flag_clear(&is_in_use);
    return obstacle;
}

static uint64_t add_kernel(uint64_t graph, uint64_t function, uint32_t blocks, uint32_t threads,
                           void **arguments)
{
    struct kernel_node params = {
        function, {blocks, 1, 1, threads, 1, 1}, .arguments = {(uintptr_t)arguments}};
    uint64_t node = 0;
    int result =
        DRIVER_WIDE(cuGraphAddKernelNode_v2, (uintptr_t)&node, graph, 0, 0, (uintptr_t)&params);
    return result == CUDA_SUCCESS ? node : 0;
}

uint64_t stamper_add_stamp(const struct stamper *stamper, uint64_t graph, size_t slot)
{
    uint64_t address = stamper->slots + slot * sizeof(uint64_t);
    return add_kernel(graph, stamper->stamp, 1, 1, (void *[]){&address});
}

uint64_t stamper_add_collector(const struct stamper *stamper, uint64_t graph, size_t first_slot,
                               size_t count)
{
    uint64_t offset = first_slot * sizeof(uint64_t), from = stamper->slots + offset,
             to = stamper->copies + offset;
    uint32_t end = (uint32_t)count;
    return add_kernel(graph, stamper->collect, (end - 1) / COLLECTOR_THREADS + 1, COLLECTOR_THREADS,
                      (void *[]){&from, &to, &end});
}
