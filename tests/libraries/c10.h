// The two functions of PyTorch that cutrace hooks, under their C++ names.
#pragma once

#include <stddef.h>
#include <stdint.h>

extern int64_t c10_reported_bytes;
void c10_report(void *block, int64_t size, size_t allocated, size_t reserved,
                uint16_t device) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void c10_report_lack(int64_t size, size_t allocated, size_t reserved, uint16_t device) __asm__(
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
