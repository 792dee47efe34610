// How the layers above take part in a call: a step before it and a step after it, both on the
// calling thread. The hook keeps errno away from them. Outside a lock, a signal handler may
// interrupt a step, call CUDA, and never return.
#pragma once

#include "pool/timeline_record.h"
#include "preload/session/pointees.h"
#include "preload/unwind/native.h"

struct observed_call {
    struct finished_call call; // `succeeded` is false until the call returns.
    uint32_t result;
    uint64_t *forwarded; // The words that the driver will get.
    struct call_site site;
    struct registers origin;
    stack_id stack; // Zero until someone asks.
    const struct observer *observer;

    // Kept between `before` and `after`, by gpu/ and by memory/.
    struct operation *operation;
    uint64_t memo;
    uint32_t claim;
    bool is_ignored;
    bool is_reported;
};

struct observer {
    void (*before)(struct observed_call *observed);
    void (*after)(struct observed_call *observed);
    // While this is false the observer is left out, at the cost of one load. NULL is always true.
    const _Atomic bool *gate;
    bool only_looks; // For the ledger: it loses nothing if the call is left by a jump.
};

// Captures the stack at the first request. Zero with CUTRACE_STACKS=none.
stack_id observed_stack(struct observed_call *observed);

// An argument that was passed by value, or what an output holds after success.
static inline uint64_t observed_value(const struct observed_call *observed, size_t position)
{
    const struct api_param *param = &observed->call.function->params[position];
    const uint64_t *word = &observed->call.words[position];
    if (param->passing == API_VALUE)
        return load_integer(word, param->type->size);
    return *word ? load_integer(as_pointer(*word), param->type->size) : 0;
}

// An integer in the structure that an argument points to. Zero if there is no such field.
uint64_t observed_field(const struct observed_call *observed, size_t position, const char *name);

static inline uint8_t device_or_none(uint64_t ordinal)
{
    return (uint32_t)ordinal < MAX_DEVICES ? (uint8_t)ordinal : DEVICE_NONE;
}

static inline uint16_t observed_function(const struct observed_call *observed)
{
    return (uint16_t)(observed->call.function - api_functions);
}
