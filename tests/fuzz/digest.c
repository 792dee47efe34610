// libFuzzer's entry: reads any bytes as a digest, and does with it what `report` and `diff` would.
#include "analysis/summary/digest.h"
#include "analysis/summary/comparison.h"
#include "output/report/diff.h"
#include "output/report/report.h"

#include <zlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void use(void *input)
{
    static FILE *nowhere;
    nowhere = nowhere ?: fopen("/dev/null", "we");
    struct summary runs[2] = {0}, part = {0};
    if (digest_read(&runs[0], *(struct bytes *)input))
        return;
    for (int i = 0; i < 2; i++)
        if (digest_read(&part, *(struct bytes *)input) || !summary_add(&runs[1], &part))
            abort();
    struct comparison comparison;
    compare_runs(&comparison, runs, DEFAULT_THRESHOLD, ~0U);
    diff_print_text(nowhere, &comparison, SIZE_MAX, false);
    diff_print_text(nowhere, &comparison, SIZE_MAX, true);
    diff_print_json(nowhere, &comparison);
    buffer_free(&comparison.differences);
    summary_join_numbered(&runs[1]);
    summary_sort(&runs[1]);
    report_print_text(nowhere, &runs[1], SIZE_MAX);
    report_print_json(nowhere, &runs[1]);
    summary_free(&runs[0]);
    summary_free(&runs[1]);
}

// The checksum is put right, or no mutation would get past it.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *copy = memcpy(malloc(size + 1), data, size);
    if (size >= sizeof(uint32_t)) {
        uint32_t sum = (uint32_t)crc32_z(0, copy, size - sizeof sum);
        memcpy(copy + size - sizeof sum, &sum, sizeof sum);
    }
    if (!heap_guard(use, &(struct bytes){copy, size}))
        abort();
    free(copy);
    return 0;
}
