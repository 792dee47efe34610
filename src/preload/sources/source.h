// What a source of observations implements. Each has a folder here, and a line in sources.c.
//
// A source takes part in a call through an observer: a step before the call and a step after it,
// both on the calling thread. Steps may change errno. Outside a lock, a signal handler may
// interrupt a step, call CUDA, and never return.
#pragma once

#include "pool/timeline_record.h"
#include "preload/session/pointees.h"
#include "preload/unwind/native.h"

struct encoder;

struct observed_call {
    struct finished_call call; // `succeeded` is false until the call returns.
    uint32_t result;           // A step that makes the call again sets this.
    uint64_t *forwarded;       // The words that the driver will get.
    struct call_site site;
    struct registers origin;
    stack_id stack; // Zero until someone asks.
    const struct observer *observer;

    // Kept from `before` to `after`. All of a call's observers share these.
    struct operation *operation;
    struct executable *executable;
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
    bool changes_ledger; // If a jump leaves the call, the ledger counts a lost object.
};

// The address of a constant observer with these members.
#define OBSERVER(...)                                                                              \
    ({                                                                                             \
        static const struct observer constant = {__VA_ARGS__};                                     \
        &constant;                                                                                 \
    })

// Every member is optional.
struct source {
    // In the library's constructor, whether or not the process ever calls CUDA.
    void (*start)(void);

    // NULL if the function is of no interest. It is asked when the function is first bound, and
    // goes by the table's facts, or by `base` to cover every version of one call.
    const struct observer *(*observer_for)(const struct api_function *function);
    // Asked before each observed call. False leaves both of the observer's steps out.
    bool (*admits)(void);

    // These three run for any function, while there is a recording.
    void (*after_failure)(struct observed_call *observed);
    void (*after_first_launch)(struct observed_call *observed); // Of each kernel.
    void (*after_capture)(struct observed_call *observed);      // The call went into a graph.
    // For a call that queues work, waits for it, or loads code. Returns a stack that says more, or
    // the same.
    stack_id (*extend_stack)(stack_id stack);
    // On the writer thread, after each sweep. Returns how soon it wants the next.
    uint64_t (*after_sweep)(struct encoder *encoder);

    // Pointees to add to the end record of a call that succeeded: the most bytes, and the bytes.
    // Only one source may ask for room in any one function.
    size_t (*payload_room)(const struct api_function *function);
    size_t (*write_payload)(const struct finished_call *call, uint8_t *out);

    // Signal handlers reach these two, so they must not take a lock.
    void (*flush)(void); // Before the trace is completed, as at an exit or an exec.
    void (*stop)(void);  // When the program's last thread may be ending.

    void (*after_fork)(void);   // In the child, where another thread may have left a lock held.
    void (*after_unload)(void); // Addresses in other modules may be stale.
};

// For `admits`, in a source that needs the pool.
bool source_has_recording(void);
// For a source that the program calls directly. It runs a step if it is safe to, and keeps errno.
void source_run(void (*step)(struct observed_call *), struct observed_call *observed);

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
