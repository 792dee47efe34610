// cuDLA's devices, and the modules and memory that each one holds.
#pragma once

#include "preload/session/observer.h"

void dla_after_making(struct observed_call *observed);
// Each device numbers its registered memory afresh.
uint64_t dla_key(const struct observed_call *observed);
