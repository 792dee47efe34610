// Uses NVTX through NVIDIA's own headers, on the simulated driver.
#include "../programs/scenario.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// From nvToolsExtCuda.h, which would bring in cuda.h's own types.
#define NAME_STREAM NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxNameCuStreamA_impl_fnptr
#define NAME_DEVICE NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxNameCuDeviceA_impl_fnptr

#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>

SCENARIO(nvtx)
{
    struct gpu gpu = gpu_start();
    CUstream stream;
    OK(cuStreamCreate(&stream, 0));
    nvtxNameOsThreadA((uint32_t)syscall(SYS_gettid), "a name of more than sixteen bytes");
    if (NAME_STREAM && NAME_DEVICE) {
        NAME_STREAM(stream, "compute");
        NAME_DEVICE(0, "left");
    }
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxDomainNameCategoryA(domain, 3, "io");
    nvtxEventAttributes_t attributes = {
        NVTX_VERSION,         NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .category = 3,        .payloadType = NVTX_PAYLOAD_TYPE_INT32,
        .payload.iValue = -5, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    attributes.message.registered = nvtxDomainRegisterStringW(domain, L"registered");

    // The two domains' ranges cross.
    SHOW(nvtxRangePushW(L"wide \u00e9\u20ac\U0001f600"));
    SHOW(nvtxDomainRangePushEx(domain, &attributes));
    SHOW(nvtxRangePop());
    OK(gpu_launch(gpu.empty, stream, 0));
    SHOW(nvtxDomainRangePop(domain));
    // NCCL ends a plain range through the payload extension.
    nvtxRangePushA("ends with a payload");
    SHOW(nvtxRangePushPayload(NULL, NULL, 0));
    SHOW(nvtxRangePop());
    SHOW(nvtxRangePopPayload(NULL, NULL, 0));
    nvtxRangeEndPayload(NULL, nvtxRangeStartPayload(NULL, NULL, 0), NULL, 0);
    OK(cuCtxSynchronize());
    nvtxMarkA("mark");
    nvtxRangeEnd(nvtxRangeStartA("started"));
    nvtxDomainDestroy(domain);
}
#endif

static pthread_barrier_t together;

static void *annotate_at_once(void *unused)
{
    pthread_barrier_wait(&together);
    nvtxMarkA("first");
    pthread_barrier_wait(&together);
    nvtxMarkA("second");
    return unused;
}

SCENARIO(loads_on_two_threads)
{
    pthread_t other;
    gpu_start();
    OK(pthread_barrier_init(&together, NULL, 2));
    OK(pthread_create(&other, NULL, annotate_at_once, NULL));
    OK(annotate_at_once(NULL) || pthread_join(other, NULL));
}

static _Atomic int arrivals;

// A barrier would wake one thread long after the other.
static void *load_in_step(void *unused)
{
    for (arrivals++; arrivals < 2;)
        sched_yield();
    nvtxMarkA("first");
    return unused;
}

// A process loads only once, so each race has a child of its own.
SCENARIO(races_to_load)
{
    int losses = 0;
    for (int race = 0, status; race < 500; race++) {
        pthread_t other;
        if (fork() == 0) {
            OK(pthread_create(&other, NULL, load_in_step, NULL));
            OK(load_in_step(NULL) || pthread_join(other, NULL));
            _exit(!nvtxGlobals_v3.nvtxMarkEx_impl_fnptr || !nvtxGlobals_v3.nvtxMarkA_impl_fnptr);
        }
        EXPECT(wait(&status) > 0);
        losses += status != 0;
    }
    SHOW(losses);
}

// Its argument, if it has one, is a tool of its own.
SCENARIO(brings_tool)
{
    const char *variable = "NVTX_INJECTION64_PATH";
    gpu_start();
    SHOW(getenv(variable) != NULL);
    if (arguments[0] && !getenv(variable))
        OK(setenv(variable, arguments[0], 1));
    SHOW(nvtxRangePushA("step"));
    SHOW(nvtxRangePop());
    SHOW(getenv(variable) != NULL);
}

// XLA keeps its annotations for its own profiler only if it gets no domain.
SCENARIO(asks_for_domains)
{
    SHOW(nvtxDomainCreateA("TSL") != NULL);
    SHOW(nvtxDomainCreateA("NCCL") != NULL);
}
