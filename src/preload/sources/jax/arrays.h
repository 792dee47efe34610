// The steps around the plugin's calls. An array is known by its handle, and sampled by count, since
// asking for each one's size would cost too much.
#pragma once

#include "preload/sources/jax/pjrt.h"
#include "preload/sources/source.h"

struct jax_call {
    enum pjrt_function function;
    const uint64_t *words;
    uint64_t error;
    struct observed_call observed;
    bool wants_reading; // Afterwards.
};

void arrays_before_making(struct jax_call *call);
void arrays_after_making(struct jax_call *call);
// False if the release of this array needs neither of its steps, as most do not.
bool arrays_may_release(const uint64_t *words);
void arrays_before_release(struct jax_call *call);
void arrays_after_release(struct jax_call *call);
void arrays_after_own_reading(struct jax_call *call);
void arrays_forget_executable(struct jax_call *call);
void arrays_forget_devices(struct jax_call *call);
void arrays_after_fork(void);
