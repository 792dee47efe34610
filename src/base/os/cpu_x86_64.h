// cpu.h on x86-64.
#pragma once

#include "base/common.h"

#include <cpuid.h>

// The kernel's name for this counter.
#define CYCLES_CLOCKSOURCE "tsc"

enum {
    LARGEST_PAGE = 4096,
    ARGUMENT_REGISTERS = 6,
    DWARF_FRAME_POINTER = 6,
    DWARF_STACK_POINTER = 7
};

static inline uint64_t cycles_now(void)
{
    return __builtin_ia32_rdtsc();
}

static inline bool cycles_have_fixed_rate(void)
{
    const unsigned power_management_leaf = 0x80000007;
    const unsigned invariant_tsc = 1U << 8;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __get_cpuid(power_management_leaf, &eax, &ebx, &ecx, &edx) && (edx & invariant_tsc);
}

static inline uint64_t cycles_guess_per_ms(void)
{
    return 3 * NS_PER_MS;
}

// Without a flag for a newer processor, __builtin_prefetch would only fetch the line for reading.
static inline void prefetch_for_writing(const void *address)
{
    __asm__("prefetchw %a0" : : "p"(address));
}

static inline uintptr_t plain_return_address(uintptr_t saved)
{
    return saved;
}
