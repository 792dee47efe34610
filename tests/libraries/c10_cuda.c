// Stands in for PyTorch's caching allocator: equal blocks, carved from segments that it keeps.
#include "../sim/driver.h"
#include "c10.h"

enum {
    BLOCK = 4096,
    BLOCKS_PER_SEGMENT = 16,
    FIRST_GPU = 1,
    CPU = 0
};

static void *spare[BLOCKS_PER_SEGMENT * 1024];
static size_t spare_count, allocated, reserved;

void *tensor_new(void);
void tensor_free(void *block);
int64_t tensor_refuse(void);

void *tensor_new(void)
{
    union {
        CUdeviceptr address;
        char *bytes;
    } segment;
    if (!spare_count &&
        cuMemAlloc_v2(&segment.address, (size_t)BLOCK * BLOCKS_PER_SEGMENT) == SUCCESS) {
        reserved += (size_t)BLOCK * BLOCKS_PER_SEGMENT;
        for (size_t i = BLOCKS_PER_SEGMENT; i-- > 0;)
            spare[spare_count++] = segment.bytes + i * BLOCK;
    }
    void *block = spare_count ? spare[--spare_count] : NULL;
    c10_report(spare, BLOCK, 0, 0, CPU);
    c10_report(block, BLOCK, allocated += BLOCK, reserved, FIRST_GPU);
    return block;
}

void tensor_free(void *block)
{
    spare[spare_count++] = block;
    c10_report(block, -BLOCK, allocated -= BLOCK, reserved, FIRST_GPU);
}

// Returns the sum of what reached the real functions.
int64_t tensor_refuse(void)
{
    c10_report_lack(INT64_C(1) << 40, allocated, reserved, FIRST_GPU);
    return c10_reported_bytes;
}
