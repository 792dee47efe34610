// cpu.h on aarch64.
#pragma once

#include "base/common.h"

// The kernel's name for this counter.
#define CYCLES_CLOCKSOURCE "arch_sys_counter"

enum {
    LARGEST_PAGE = 64 * 1024,
    ARGUMENT_REGISTERS = 8,
    DWARF_FRAME_POINTER = 29,
    DWARF_STACK_POINTER = 31
};

static inline uint64_t cycles_now(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline bool cycles_have_fixed_rate(void)
{
    return true;
}

static inline uint64_t cycles_guess_per_ms(void)
{
    uint64_t hertz;
    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return max_u64(hertz / 1000, 1);
}

static inline void prefetch_for_writing(const void *address)
{
    __builtin_prefetch(address, 1);
}

// A saved return address may be signed. This is xpaclri, which older processors ignore.
static inline uintptr_t plain_return_address(uintptr_t saved)
{
    register uintptr_t link __asm__("x30") = saved;
    __asm__("hint 7" : "+r"(link));
    return link;
}
