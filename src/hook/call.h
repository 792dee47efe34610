// The path of a traced call: record its begin, forward it, record its end.
#pragma once

#include "hook/slots.h"
#include "record/thread.h"

// The stubs call this, on whichever thread called them.
uint64_t hook_call(uint32_t slot_number, struct abi_frame *frame);
// Records a call that was going to be folded, and then failed.
COLD_CODE void hook_record_failed_getter(const struct slot *slot, const uint64_t *words,
                                         uint32_t result, struct registers origin);
