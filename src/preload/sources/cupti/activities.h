// Turns CUPTI's records into work records, and joins them to their calls.
#pragma once

#include "preload/sources/timing/state.h"

// Before CUPTI is attached. False if there is no memory.
bool activities_prepare(void);
// Under the lock: its records will be joined to this operation.
void activities_expect(const struct operation *operation);
// For the poller. With `is_sampled`, work whose call is unknown came at the edge of a spell, and is
// no loss. Returns the number of the newest operation that had a record.
uint64_t activities_emit(bool is_sampled);
