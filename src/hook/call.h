// The path of a traced call: record its begin, forward it, record its end.
#pragma once

#include "hook/slots.h"
#include "record/thread.h"

// Set while this thread is inside another preload's version of a driver function.
extern THREAD_LOCAL const struct slot *interposed_call;

// The stubs call this, on whichever thread called them.
uint64_t hook_call(uint32_t slot_number, struct abi_frame *frame);
// Records a call that was going to be folded, and then failed.
void hook_record_failed_getter(const struct slot *slot, const uint64_t *words, uint32_t result,
                               struct registers origin);
