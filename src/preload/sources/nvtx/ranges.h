// NVTX's ranges and marks, apart from how NVTX calls them. Any thread may call. Nothing is
// recorded until the process has called CUDA, but ranges that are still open by then do show.
#pragma once

#include "pool/timeline_record.h"

#include <stdatomic.h>

// What a push and a pop return when no tool is attached, and so with cutrace too.
enum {
    NO_DEPTH_TRACKING = -2
};

void ranges_after_fork(void);

// Domain 0 is the default one, and also stands in once there are MAX_DOMAINS.
uint8_t ranges_domain_named(name_id name);
void ranges_name_category(uint8_t domain, uint32_t category, name_id name);

// A domain's handle is its number plus one, because NULL is the default domain.
static inline uint8_t ranges_domain_of(uintptr_t handle)
{
    return (uint8_t)(handle ? (handle - 1) % MAX_DOMAINS : 0);
}

// Zero until NCCL has made its domain.
extern HIDDEN _Atomic uint8_t ranges_nccl_domain;

static inline bool ranges_are_nccls(uint8_t domain)
{
    return domain && domain == atomic_load_explicit(&ranges_nccl_domain, memory_order_relaxed);
}

// These take a record with its domain, text, category and payload set, and finish it.
void ranges_mark(struct range_record *range);
void ranges_push(struct range_record *range);
void ranges_pop(uint8_t domain);
// Returns the id for ranges_stop(), which any thread may call.
uint64_t ranges_start(struct range_record *range);
void ranges_stop(uint64_t id);
