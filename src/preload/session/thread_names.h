// Names that the program gave its threads through NVTX. They outrank the kernel's. Any thread
// may call. Of two threads whose ids collide here, the one named last keeps its name.
#pragma once

#include "pool/pool.h"

// Zero takes the name away.
void thread_names_set(int tid, name_id name);
struct thread_name thread_names_get(int tid, struct thread_name fallback);
