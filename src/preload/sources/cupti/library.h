// CUPTI itself, loaded at run time. Any thread may call these, which exclude each other.
#pragma once

#include "base/common.h"

// A buffer that CUPTI has filled. Free it with memory_free().
struct chunk {
    struct chunk *next;
    size_t used;
    _Alignas(8) uint8_t bytes[];
};

bool library_load(void);
// Returns CUPTI's error, or 0.
int library_attach(void);
// A forced flush also gives up on work that is unfinished, so it is kept for endings.
void library_flush(bool is_forced);
void library_stop(void);
// Only this takes CUPTI's cost away. It may wait for the device. Stop it and read its records
// first, since they point to its memory.
void library_finalize(void);
// Lets go of CUPTI for good, without a wait.
void library_leave(void);

// `to_our_clock` is what to add to their times.
struct chunk *library_take_chunks(uint64_t *to_our_clock);
// Start with NULL. NULL after the last.
void *library_next_record(struct chunk *chunk, void *record);
// CUPTI's number for the API call that this thread entered last.
uint32_t library_last_correlation(void);
