// Bounds the shared memory that the rings of this user's dead processes hold.
#pragma once

// For the writer thread. It removes the oldest, says so, and never touches another build's.
void leftovers_trim(const char *folder);
