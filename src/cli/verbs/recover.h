// Finishing the traces of dead processes, which `run` and `doctor` do too.
#pragma once

#include "reader/ring/rings.h"

enum recovery {
    RECOVERY_DONE,
    RECOVERY_NOT_NEEDED,
    RECOVERY_LACKS_TRACE, // Nothing was changed, and nothing was said.
    RECOVERY_FAILED,
};

// Appends a dead ring to its trace, and removes it. `trace` is NULL for the path that it names.
enum recovery recover_ring(const struct ring *ring, const char *trace);
