// Asks the driver how much of a device is in use, to set beside the ledger. The calling threads do
// this, within a budget: only they are sure to have a context that is not being destroyed.
#pragma once

#include "preload/sources/source.h"

// Around a call that changes the ledger. No reading is taken while one is in flight.
void usage_before_change(struct observed_call *observed);
void usage_after_change(struct observed_call *observed);
// A reading before a synchronisation overlaps with the device's work, and so costs nothing.
void usage_before_wait(struct observed_call *observed);

// After a call that may take memory with no allocation: a load, a first launch, a new context.
void usage_after_suspect(struct observed_call *observed);
void usage_suspect(uint16_t call, name_id kernel, uint8_t device);
void usage_read_now(void);
