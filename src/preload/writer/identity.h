// Fills in a ring's header, in two steps, because only the writer thread may open files.
#pragma once

#include "pool/header.h"

// On one of the program's threads.
void identity_from_environment(struct ring_header *header);
// This also chooses the clock, and starts it. `launch_ns` is when the process started.
void identity_from_files(struct ring_header *header, uint64_t launch_ns);
