// What each call makes or releases. calls.c has a rule for each, which its steps then consult.
#pragma once

#include "format/memory_schema.h"
#include "preload/sources/source.h"

struct call_rule {
    struct observer observer;
    uint64_t kind_set; // What a free is meant for, as bits.
    uint8_t kind;
    uint8_t key_at;                                           // Positions of arguments.
    uint8_t size_at;                                          // Zero if it has none.
    uint64_t (*key_of)(const struct observed_call *observed); // If it is not the first argument.
};

// The observer of a constant rule, for a call that changes the ledger. The rest are rule members.
#define RULE(first, second, ...)                                                                   \
    ({                                                                                             \
        static const struct call_rule rule = {.observer = {first, second, .changes_ledger = true}, \
                                              __VA_ARGS__};                                        \
        &rule.observer;                                                                            \
    })

static inline const struct call_rule *rule_of(const struct observed_call *observed)
{
    return (const struct call_rule *)observed->observer;
}
