// Stands in for PyTorch's caching allocator: the best fit among the blocks of segments that it
// keeps, and gives back only when they are wholly free and there is no other room.
#include "../sim/driver.h"
#include "c10.h"

#include <stdbool.h>
#include <stdlib.h>

enum {
    SMALL_SEGMENT = 1 << 16,
    FIRST_GPU = 1,
    CPU = 0
};

// In order of address within each segment.
static struct block {
    char *start;
    size_t size;
    bool is_used, is_first, is_small;
    struct block *next;
} * blocks;

static size_t allocated, reserved, peak, limit = SIZE_MAX, error_in_totals;

void *tensor_sized(size_t size);
void *tensor_new(void);
void tensor_free(void *start);
int64_t tensor_refuse(void);
void tensor_set_limit(size_t bytes);
void tensor_spoil_totals(void);
void tensor_totals(size_t totals[3]);

// cutrace knows the pool by this name.
#define add_segment DeviceCachingAllocator_add_segment
static struct block *add_segment(size_t size)
{
    size_t rounded = (size + SMALL_SEGMENT - 1) / SMALL_SEGMENT * SMALL_SEGMENT;
    union {
        CUdeviceptr address;
        char *bytes;
    } segment;
    CUcontext context;
    if (cuCtxGetCurrent(&context) == SUCCESS && !context &&
        cuDevicePrimaryCtxRetain(&context, 0) == SUCCESS)
        cuCtxSetCurrent(context);
    if (reserved + rounded > limit || cuMemAlloc_v2(&segment.address, rounded) != SUCCESS)
        return NULL;
    reserved += rounded;
    struct block *block = malloc(sizeof *block);
    *block = (struct block){segment.bytes, rounded, false, true, size < SMALL_SEGMENT, blocks};
    return blocks = block;
}

static void release_free_segments(void)
{
    for (struct block **link = &blocks, *block; (block = *link);) {
        if (block->is_used || !block->is_first || (block->next && !block->next->is_first)) {
            link = &block->next;
            continue;
        }
        cuMemFree_v2((uintptr_t)block->start);
        reserved -= block->size;
        *link = block->next;
        free(block);
    }
}

static struct block *find_room(size_t size)
{
    struct block *best = NULL;
    for (struct block *block = blocks; block; block = block->next)
        if (!block->is_used && block->size >= size && block->is_small == (size < SMALL_SEGMENT) &&
            (!best || block->size < best->size))
            best = block;
    if (best || (best = add_segment(size)))
        return best;
    release_free_segments();
    return add_segment(size);
}

void *tensor_sized(size_t size)
{
    struct block *block = find_room(size);
    if (!block) {
        c10_report_lack((int64_t)size, allocated, reserved, FIRST_GPU);
        return NULL;
    }
    if (block->size > size) {
        struct block *rest = malloc(sizeof *rest);
        *rest = (struct block){block->start + size, block->size - size, .is_small = block->is_small,
                               block->next};
        block->next = rest;
        block->size = size;
    }
    block->is_used = true;
    allocated += size;
    peak = allocated > peak ? allocated : peak;
    c10_report(&blocks, (int64_t)size, 0, 0, CPU);
    c10_report(block->start, (int64_t)size, allocated - error_in_totals, reserved, FIRST_GPU);
    return block->start;
}

void *tensor_new(void)
{
    return tensor_sized(4096);
}

static void join_next(struct block *block)
{
    struct block *next = block ? block->next : NULL;
    if (!next || block->is_used || next->is_used || next->is_first)
        return;
    block->size += next->size;
    block->next = next->next;
    free(next);
}

void tensor_free(void *start)
{
    struct block *before = NULL, *block = blocks;
    for (; block->start != start; block = block->next)
        before = block;
    size_t size = block->size;
    block->is_used = false;
    join_next(block);
    join_next(before);
    c10_report(start, -(int64_t)size, (allocated -= size) - error_in_totals, reserved, FIRST_GPU);
}

// Returns the sum of what reached the real functions.
int64_t tensor_refuse(void)
{
    c10_report_lack(INT64_C(1) << 40, allocated, reserved, FIRST_GPU);
    return c10_reported_bytes;
}

void tensor_set_limit(size_t bytes)
{
    limit = bytes;
}

// As a version whose totals mean something else.
void tensor_spoil_totals(void)
{
    error_in_totals = allocated;
}

void tensor_totals(size_t totals[3])
{
    totals[0] = allocated;
    totals[1] = reserved;
    totals[2] = peak;
}
