// XLA gives every kernel node new arguments before each launch of its graph. That changes nothing
// that cutrace keeps, unless there is a twin, so an update that is like the last one goes
// unobserved. Any thread may call these.
#pragma once

#include "base/map.h"
#include "preload/sources/graphs/node_structs.h"
#include "preload/sources/kernel_names/kernel_names.h"

enum {
    SETTLED_BITS = 14
};

// The fingerprint of each node's last update, or zero if the next one has to be observed.
extern HIDDEN _Atomic uint64_t settled_updates[1 << SETTLED_BITS];
// Raised by whatever may change every node at once, or make a twin.
extern HIDDEN _Atomic uint32_t settled_epoch;

// These take the words of an update: the executable, the node, and its parameters.
static ALWAYS_INLINE _Atomic uint64_t *settled_place(const uint64_t *words)
{
    return &settled_updates[(words[0] * GOLDEN_RATIO + words[1]) * GOLDEN_RATIO >>
                            (64 - SETTLED_BITS)];
}

static ALWAYS_INLINE uint64_t settled_fingerprint(const uint64_t *words)
{
    const struct kernel_node *params = as_pointer(words[2]);
    const uint32_t *shape = params->shape;
    const uint64_t parts[] = {words[0],
                              words[1],
                              params->function,
                              params->function ? 0 : params->kernel,
                              params->function ? 0 : params->context,
                              (uint64_t)shape[0] << 32 | shape[1],
                              (uint64_t)shape[2] << 32 | shape[3],
                              (uint64_t)shape[4] << 32 | shape[5],
                              shape[6],
                              (uint64_t)settled_epoch << 32 | kernel_epoch};
    uint64_t sum = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        sum = (sum ^ sum >> 32 ^ parts[i]) * GOLDEN_RATIO;
    return sum | 1;
}
