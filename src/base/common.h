// Small definitions that every folder needs.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CUTRACE_VERSION "0.1.0"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define EXPORTED __attribute__((visibility("default")))
// On a declaration, this lets each use address the symbol directly, and not through the GOT.
#define HIDDEN __attribute__((visibility("hidden")))
// For hooks that sanitizers and allocators call while they start, before instrumented code can run.
#define RUNS_FIRST __attribute__((no_sanitize("address", "thread", "undefined")))
#define ALWAYS_INLINE inline __attribute__((always_inline))

// A framework empties the caches between two launches, so a call costs what it touches. These put
// what every call needs on few cache lines and pages.
#define HOT_CODE __attribute__((hot, aligned(64)))
#define COLD_CODE __attribute__((cold, noinline))
#define HOT_DATA __attribute__((section("hot_data")))

// The initial-exec model avoids __tls_get_addr, which is slow and may allocate.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

// The rest of `text` if it starts with `prefix`, or NULL. Unlike strncmp, it is safe before a
// sanitizer has started.
RUNS_FIRST static inline char *after_prefix(const char *text, const char *prefix)
{
    for (; *prefix && *text == *prefix; prefix++)
        text++;
    return *prefix ? NULL : (char *)text;
}

RUNS_FIRST static inline bool is_same_text(const char *text, const char *other)
{
    const char *rest = after_prefix(text, other);
    return rest && !*rest;
}

static ALWAYS_INLINE void *as_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): arguments are words.
}
