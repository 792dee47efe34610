// Says which file a loaded module came from, so that a reader can later tell whether a file of
// that name is still the same one. Any thread may call.
#pragma once

#include "base/arena/frames.h"
#include "preload/unwind/modules.h"

binary_id binary_of(const struct module *module);
// After an unload, when another module may come to the same address.
void binaries_forget(void);
