// `cutrace hang --core`: has the driver of each running process dump a core, and reads it.
#pragma once

#include "analysis/hang/hang.h"

// It sets each process's core. False, with an error, if some process gave none.
bool cores_take(struct hang *hang);
