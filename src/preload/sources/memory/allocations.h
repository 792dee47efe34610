// The steps after calls that make memory or a handle. Each takes its kind from the call's rule.
#pragma once

#include "preload/ledger/objects.h"
#include "preload/sources/source.h"

void allocations_sized(struct observed_call *observed);
void allocations_pitched(struct observed_call *observed);
void allocations_array(struct observed_call *observed);
void allocations_async(struct observed_call *observed);
void allocations_shared(struct observed_call *observed);
void allocations_external(struct observed_call *observed);
void allocations_handle(struct observed_call *observed);
void allocations_after_finding_pool(struct observed_call *observed);

// False if the call failed. If that was for lack of memory, it goes on record with the request.
bool allocations_succeeded(struct observed_call *observed, uint64_t request);
// The same for any other call.
void allocations_after_failure(struct observed_call *observed);
// From the `location` of the properties that an argument points to.
uint8_t allocations_location(const struct observed_call *observed, size_t position);

// The last site where this thread took device memory from the driver, or zero.
extern THREAD_LOCAL site_id allocations_last_site;
