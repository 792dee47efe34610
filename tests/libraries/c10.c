// Stands in for PyTorch's libc10.so, which takes the allocator's reports.
#include "c10.h"

int64_t c10_reported_bytes;

void c10_report(void *block, int64_t size, size_t allocated, size_t reserved, uint16_t device)
{
    c10_reported_bytes += block && allocated <= reserved && device ? size : 0;
}

void c10_report_lack(int64_t size, size_t allocated, size_t reserved, uint16_t device)
{
    c10_reported_bytes += size && allocated <= reserved && device ? 1 : 0;
}
