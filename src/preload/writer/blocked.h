// Puts calls that do not return on record, with their stacks. Nobody knows beforehand which call
// will block, so the writer thread walks that thread's stack, which is still while the call lasts.
#pragma once

#include "encode/encoder.h"

// For the writer thread, after a sweep. True if it wrote anything.
bool blocked_calls_report(struct encoder *encoder);
// For a thread whose call has returned: waits for a walk of its stack to end.
void blocked_calls_wait(void);
// In a forked child.
void blocked_calls_forget(void);
