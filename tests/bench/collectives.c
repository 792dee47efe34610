// What one of NCCL's operations takes, with its range and its launch.
#include "../programs/nccl.h"

enum {
    BATCH = 500,
    // The early ones are timed more often than the rest.
    EARLY_BATCHES = 100,
    BATCHES = 1000
};

SCENARIO(collectives)
{
    CUstream stream;
    double total_ns = 0;
    gpu_start();
    OK(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
    nccl_start(stream, "empty");
    nccl_init(7, 2, 0);
    for (int batch = -EARLY_BATCHES; batch < BATCHES; batch++) {
        double start_ns = own_time_ns();
        for (int i = 0; i < BATCH; i++)
            nccl_run((struct nccl_operation){"AllReduce", 7, .bytes = 1024});
        total_ns += batch < 0 ? 0 : own_time_ns() - start_ns;
        OK(cuStreamSynchronize(stream));
        sleep_ms(1);
    }
    printf("%f\n", total_ns / BATCH / BATCHES);
}
