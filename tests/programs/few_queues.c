// Work for a device with one hardware queue. Each letter of the argument is a call:
//   a, b  a kernel of 20 ms on the first stream, or the second
//   p     one on the first that may overlap the one before
//   w     the first stream waits for an event
//   s     the host waits for the device, and then sleeps
// It prints how many events with times each stream got.
#include "base/common.h"
#include "scenario.h"

SCENARIO(calls_in_order)
{
    struct gpu gpu = gpu_start();
    CUstream streams[2];
    CUevent event;
    OK(cuStreamCreate(&streams[0], STREAM_NON_BLOCKING) ||
       cuStreamCreate(&streams[1], STREAM_NON_BLOCKING) || cuEventCreate(&event, 0));
    struct launch_attribute overlap = {ATTRIBUTE_OVERLAPS, {1}};
    struct launch_config config = {{1, 1, 1}, {1, 1, 1}, 0, streams[0], &overlap, 1};
    uint64_t ns = 20 * NS_PER_MS;
    for (const char *letter = arguments[0]; *letter; letter++) {
        if (*letter == 's') {
            OK(cuCtxSynchronize());
            sleep_ms(50);
        } else if (*letter == 'w') {
            OK(cuStreamWaitEvent(streams[0], event, 0));
        } else if (*letter == 'p') {
            OK(cuLaunchKernelEx(&config, gpu.sleep, (void *[]){&ns}, NULL));
        } else {
            OK(gpu_launch(gpu.sleep, streams[*letter - 'a'], ns));
        }
    }
    OK(cuCtxSynchronize());
    fprintf(stderr, "%lu %lu %lu\n", sim_timed_records(streams[0]), sim_timed_records(streams[1]),
            sim_calls("cuStreamCreate"));
}
