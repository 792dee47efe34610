#include "nccl.h"

#include <dlfcn.h>
#include <string.h>

enum {
    PUSH = 4,
    POP = 5,
    REGISTER = 10,
    CREATE_DOMAIN = 12,
    POP_WITH_PAYLOAD = 4,
    FIRST_SCHEMA = 1 << 24
};

struct payload {
    uint64_t schema;
    size_t size;
    const void *bytes;
};

static void *extension_functions[8], *domain;
static CUfunction kernel;
static CUstream nccl_stream;
static int groups;
static uint64_t group_ns;

void nccl_start(CUstream stream, const char *kernel_name)
{
    CUmodule module;
    nccl_stream = stream;
    OK(cuModuleLoadData(&module, ".entry ncclDevKernel_Generic .entry empty"));
    OK(cuModuleGetFunction(&kernel, module, kernel_name));
    void *tool = nvtx_attach_tool();
    if (!tool)
        return;
    struct {
        size_t id, count;
        void **slots;
    } segment = {0, 8, extension_functions};
    struct {
        uint16_t version, size, module, compatibility;
        size_t count;
        void *segments;
    } extension = {.module = 2, .count = 1, &segment};
    ((int (*)(void *))dlsym(tool, "InitializeInjectionNvtxExtension"))(&extension);
    domain = ((void *(*)(const char *))nvtx_domain_functions[CREATE_DOMAIN])("NCCL");
}

static void push(const char *name, const struct payload *payload)
{
    struct {
        uint16_t version, size;
        uint32_t category, colour[2], payload_type, count;
        const void *payload;
        int32_t message_type;
        const char *message;
    } attributes = {3,   sizeof attributes, .payload_type = payload ? 0xDFBD0009 : 0, 1, payload, 3,
                    name};
    if (domain)
        ((int (*)(void *, void *))nvtx_domain_functions[PUSH])(domain, &attributes);
}

static void pop(const struct payload *payload)
{
    if (domain && payload)
        ((int (*)(void *, const void *, size_t))extension_functions[POP_WITH_PAYLOAD])(domain,
                                                                                       payload, 1);
    else if (domain)
        ((int (*)(void *))nvtx_domain_functions[POP])(domain);
}

void nccl_init(uint64_t id, int size, int rank)
{
    struct {
        uint64_t id;
        int size, rank, device;
    } made = {id, size, rank, 0};
    push("ncclCommInitRankConfig", NULL);
    pop(&(struct payload){FIRST_SCHEMA + 11, sizeof made, &made});
}

void nccl_split(uint64_t id, uint64_t parent, int parent_size, int parent_rank, int key)
{
    struct {
        uint64_t id, parent;
        int size, rank, device, colour, key;
    } made = {id, parent, parent_size, parent_rank, .key = key};
    push("ncclCommSplit", NULL);
    pop(&(struct payload){FIRST_SCHEMA + 13, sizeof made, &made});
}

static void launch(void)
{
    if (!groups && group_ns)
        OK(gpu_launch(kernel, nccl_stream, group_ns - 1));
    group_ns = groups ? group_ns : 0;
}

void nccl_run(struct nccl_operation operation)
{
    static const char *const names[] = {"ncclAllGather",     "ncclAllReduce", "ncclBroadcast",
                                        "ncclReduceScatter", "ncclReduce",    "ncclSend",
                                        "ncclRecv"};
    size_t kind = 0;
    while (strcmp(names[kind] + strlen("nccl"), operation.name) != 0)
        EXPECT(++kind < sizeof names / sizeof *names);
    uint64_t words[] = {operation.communicator, operation.bytes, (uint32_t)operation.peer};
    push(names[kind], &(struct payload){FIRST_SCHEMA + 4 + kind, kind ? 24 : 16, words});
    group_ns += operation.ns + 1;
    launch();
    pop(NULL);
}

void nccl_group_start(void)
{
    push("ncclGroupStart", NULL);
    groups++;
    pop(NULL);
}

void nccl_group_end(void)
{
    push("ncclGroupEnd", NULL);
    groups--;
    launch();
    pop(NULL);
}

void nccl_linger(const char *name, long milliseconds)
{
    push(name, NULL);
    sleep_ms(milliseconds);
    pop(NULL);
}
