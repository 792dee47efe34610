// cutrace's own calls to the driver. They go straight to it, so they are never traced.
#pragma once

#include "api/api.h"

#include <stdatomic.h>

// In any other mode, asking about an event would ruin a capture on another thread.
enum {
    CAPTURE_MODE_RELAXED = 2
};

enum {
    NON_BLOCKING_STREAM = 1,
    EVENT_WITHOUT_TIME = 2
};

// Takes up to four integers or pointers. It returns CUDA_ERROR_NOT_SUPPORTED if no driver is
// loaded, or if it lacks the function.
#define DRIVER(symbol, ...) DRIVER_WORDS(API_##symbol, __VA_ARGS__, 0, 0, 0, 0)
#define DRIVER_WORDS(id, a, b, c, d, ...)                                                          \
    driver_call(id, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d))
int driver_call(enum api_id id, uint64_t a, uint64_t b, uint64_t c, uint64_t d);

// The same for up to seven.
enum {
    DRIVER_MOST_WORDS = 7
};
#define DRIVER_WIDE(symbol, ...)                                                                   \
    driver_call_wide(API_##symbol, (const uint64_t[DRIVER_MOST_WORDS]){__VA_ARGS__})
int driver_call_wide(enum api_id id, const uint64_t words[DRIVER_MOST_WORDS]);

// Runs a statement in relaxed capture mode.
#define RELAXED(statement)                                                                         \
    do {                                                                                           \
        int mode = CAPTURE_MODE_RELAXED;                                                           \
        bool is_relaxed = DRIVER(cuThreadExchangeStreamCaptureMode, &mode) == CUDA_SUCCESS;        \
        statement;                                                                                 \
        if (is_relaxed)                                                                            \
            DRIVER(cuThreadExchangeStreamCaptureMode, &mode);                                      \
    } while (0)

// While this points to true, this thread's calls are refused without reaching the driver.
extern THREAD_LOCAL const _Atomic bool *driver_is_off_limits;

// After a dlclose, which may have unloaded the driver.
void driver_forget_functions(void);

extern HIDDEN _Atomic bool driver_was_described;

static inline bool driver_is_described(void)
{
    return atomic_load_explicit(&driver_was_described, memory_order_relaxed);
}

// Puts the driver's version on record, once. It needs no context.
void driver_describe(void);

// Waits for the work that the current context has now, but gives CUDA_ERROR_NOT_READY at that time.
// It needs CUDA 12.5, and would ruin a capture.
int driver_await_context(uint64_t end_ns);
