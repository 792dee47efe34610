// The part of abi.h that is specific to aarch64 (AAPCS64).
#pragma once

#define OLDEST_DLSYM_VERSION "GLIBC_2.17"
// A structure of over 16 bytes travels as the address of the caller's copy. The table has no
// API_COPIED that is smaller.
#define ABI_COPIES_ONTO_STACK false

static ALWAYS_INLINE uint64_t abi_forward_registers(const uint64_t *w, void *target)
{
    typedef uint64_t word;
    return ((word(*)(word, word, word, word, word, word, word, word))target)(
        w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
}
