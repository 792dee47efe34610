// Follows JAX's arrays, and its pool's bytes in use, by standing between it and its CUDA plugin.
#pragma once

#define JAX_ENTRY_POINT "GetPjrtApi"

// Takes what dlsym found under that name, and returns what the program is to get.
void *jax_wrap_entry_point(void *found);
