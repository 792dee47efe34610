// Times stream callbacks. Only the function is replaced, by a thunk that stands for that function
// alone. The program's data passes through untouched, and nothing is allocated for a call, so a
// callback that is skipped after an error or replayed by a graph needs no care.
#pragma once

#include "base/common.h"

// When a context ends, its callbacks will never run. This expects the lock.
void callbacks_forget_queued(uint64_t context);
