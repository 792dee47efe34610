// The README's demo: what most CUDA programs do, with one mistake to find.
// It runs on a real driver and on the simulated one.
#include "scenario.h"

enum {
    COUNT = 1 << 16,
    THREADS = 256,
    STEPS = 200
};

static const char kernel_source[] = ".version 7.0\n"
                                    ".target sm_52\n"
                                    ".address_size 64\n"
                                    ".visible .entry add_one(.param .u64 values) {\n"
                                    "  .reg .u32 %r<5>;\n"
                                    "  .reg .u64 %rd<3>;\n"
                                    "  ld.param.u64 %rd1, [values];\n"
                                    "  mov.u32 %r1, %ctaid.x;\n"
                                    "  mov.u32 %r2, %ntid.x;\n"
                                    "  mov.u32 %r3, %tid.x;\n"
                                    "  mad.lo.u32 %r1, %r1, %r2, %r3;\n"
                                    "  mad.wide.u32 %rd2, %r1, 4, %rd1;\n"
                                    "  ld.u32 %r4, [%rd2];\n"
                                    "  add.u32 %r4, %r4, 1;\n"
                                    "  st.u32 [%rd2], %r4;\n"
                                    "  ret;\n"
                                    "}\n";

SCENARIO(demo)
{
    CUcontext context;
    CUmodule module;
    CUfunction add_one;
    CUstream stream;
    CUdeviceptr values, too_much;
    static int host[COUNT];
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, kernel_source));
    OK(cuModuleGetFunction(&add_one, module, "add_one"));
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&values, sizeof host));
    OK(cuMemcpyHtoDAsync_v2(values, host, sizeof host, stream));
    for (int step = 0; step < STEPS; step++) {
        for (int check = 0, device; check < 10; check++)
            OK(cuCtxGetDevice(&device));
        OK(cuLaunchKernel(add_one, COUNT / THREADS, 1, 1, THREADS, 1, 1, 0, stream,
                          (void *[]){&values}, NULL));
    }
    OK(cuMemcpyDtoHAsync_v2(host, values, sizeof host, stream));
    OK(cuStreamSynchronize(stream));
    EXPECT(cuMemAlloc_v2(&too_much, (size_t)1 << 50) == OUT_OF_MEMORY);
    OK(cuMemFree_v2(values));
    EXPECT(host[COUNT - 1] == STEPS);
    printf("Added 1 to %d values, %d times.\n", COUNT, host[0]);
}
