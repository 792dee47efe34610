// The cycle counter, a cache hint, page sizes and register numbers of this architecture.
#pragma once

#if defined(__x86_64__)
#include "base/os/cpu_x86_64.h"
#elif defined(__aarch64__)
#include "base/os/cpu_aarch64.h"
#else
#error "cutrace runs on x86-64 and aarch64"
#endif
