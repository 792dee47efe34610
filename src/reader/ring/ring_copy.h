// Reads another process's pool into private memory, from a checkpoint on. It reads and never maps,
// since a page that the process never touched could raise SIGBUS.
#pragma once

#include "encode/sweep.h"

// Fills the arena, so a process can call it only once. NULL if the ring cannot be read.
// The sweep then goes on from the checkpoint, if there is one, on a clock that stands still.
struct sweep *ring_copy(const char *path, bool is_live);
