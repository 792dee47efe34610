// Which context owns an object, and when a context ends.
#pragma once

#include "preload/ledger/ledger.h"
#include "preload/sources/source.h"

struct context_identity {
    uint64_t handle; // Zero if the thread has no context.
    uint64_t id;     // Zero before driver 12.0. A primary context gets a new one at each reset.
    uint8_t device;
};

// Asks the driver, so it must come before the lock.
struct context_identity contexts_current(void);
// Expects the lock. Zero if no context's teardown would release the object.
object_id contexts_owner(struct context_identity context);
// Texture and surface objects are numbered afresh in each context.
uint64_t contexts_qualify_key(enum memory_kind kind, uint64_t key);

void contexts_after_create(struct observed_call *observed);
void contexts_after_create_green(struct observed_call *observed);
void contexts_after_destroy_green(struct observed_call *observed);
void contexts_after_attach(struct observed_call *observed);
void contexts_after_retain(struct observed_call *observed);
void contexts_before_ending_primary(struct observed_call *observed);
void contexts_after_ending_primary(struct observed_call *observed);
