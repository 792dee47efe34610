// Notices that the program, or a tool that it runs under, profiles it with CUPTI. That must get
// the same kernels as without cutrace.
#pragma once

#include "base/common.h"

bool rival_was_seen(void);
// For dlsym. Frameworks look each of CUPTI's functions up at its first use.
void rival_check_lookup(const char *name);
