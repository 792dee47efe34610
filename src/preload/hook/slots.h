// Each stub has a slot, which says where its calls go and how to record them. The first slots
// belong to the exported stubs, in the table's order; the rest are spare. Any thread may call
// these, and they keep errno and dlerror.
#pragma once

#include "base/arena/names.h"
#include "preload/hook/abi.h"
#include "preload/sources/sources.h"

#include <stdatomic.h>

enum {
    SLOT_COUNT = API_FUNCTION_COUNT + SPARE_STUB_COUNT,
    NOT_A_GETTER = UINT8_MAX
};

// One cache line holds all that an ordinary call needs.
struct slot {
    _Alignas(64) _Atomic(void *) target; // The fields below are valid once this is set.
    // `target` again, unless it is another preload's function, which may call the driver through
    // a second stub.
    _Atomic(void *) direct_target;
    const struct api_function *function;
    const _Atomic bool *observers_gate;
    // A call gets a stack if it takes at least this many ticks, or fails.
    const _Atomic uint64_t *stack_threshold;
    name_id unknown_symbol;
    uint16_t id;
    uint16_t pointee_bytes;
    uint16_t pointer_params;
    uint8_t stack_words;
    uint8_t getter;
    bool takes_integers;
    uint8_t arity;
    uint8_t kernel_word; // The argument that is a kernel, from 1.
    uint8_t lone_output_size;
    bool names_kernel;
    bool has_source_payload;
};

_Static_assert(sizeof(struct slot) == 64, "a slot must fit a cache line");

extern HIDDEN struct slot slots[SLOT_COUNT];
extern struct observers slot_observers[SLOT_COUNT];

// The address to hand the program in place of `target`, which implements `symbol`.
void *slots_wrap(const char *symbol, void *target);
// The same, decoding calls as `id` whatever the symbol suggests.
void *slots_wrap_as(enum api_id id, const char *symbol, void *target);
// Sends an exported stub to `target`, unless it already goes somewhere.
void slots_bind_export(enum api_id id, void *target);
// For a call to an exported stub that has no target yet. NULL if nothing defines the function.
const struct slot *slots_resolve_export(enum api_id id, const void *caller);
bool slots_is_stub(const void *address);
// Forgets the targets in modules that are no longer loaded.
void slots_forget_unloaded(void);
void slots_after_fork(void);
