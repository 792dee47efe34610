// What runner.py calls to turn cutrace on and off inside one process.
#pragma once

#include "base/common.h"

// switch.c. Run the workload between the first two: only the pointers that it used are switched.
void switch_watch(void);
size_t switch_choose(void);
void switch_route(bool is_traced);
void switch_forget(void);
// From now on the calls of `symbol` go to `detour`, and `onward` is switched in their place.
void switch_divert(const char *symbol, uintptr_t detour, uintptr_t *onward);

// inside.c. The offset is of a variable in libcutrace.so.
uint64_t inside_count_calls(size_t recording_offset);

// stretches.c
void stretches_prepare(void);
void stretches_start_step(bool is_traced, int first_length, int length);
void stretches_end_step(void);
extern double stretches_seconds[2]; // Without cutrace, and with it.
