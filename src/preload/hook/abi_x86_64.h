// The part of abi.h that is specific to x86-64 (System V).
#pragma once

#define OLDEST_DLSYM_VERSION "GLIBC_2.2.5"
#define ABI_COPIES_ONTO_STACK true

static ALWAYS_INLINE uint64_t abi_forward_registers(const uint64_t *w, void *target)
{
    typedef uint64_t word;
    return ((word(*)(word, word, word, word, word, word))target)(w[0], w[1], w[2], w[3], w[4],
                                                                 w[5]);
}
