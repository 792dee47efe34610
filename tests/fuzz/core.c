// libFuzzer's entry: reads any bytes as a core dump of the driver's.
#include "analysis/endings/core.h"
#include "support/heap.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void use(void *input)
{
    static struct core_kernel core;
    const struct bytes *bytes = input;
    struct buffer text = {0};
    if (core_parse(&core, (char *)bytes->data, bytes->size) && core.fault)
        abort();
    core_kernel_append_place(&text, &core);
    buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *copy = memcpy(malloc(size + !size), data, size);
    if (!heap_guard(use, &(struct bytes){copy, size}))
        abort();
    free(copy);
    return 0;
}
