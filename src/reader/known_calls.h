// Programs make the same calls over and over, so what a call's bytes were found to mean is kept.
// That halves the time that a trace takes to read. Start with all zeros.
#pragma once

#include "reader/event.h"
#include "reader/items.h"

enum {
    KNOWN_CALLS = 2048,
    KNOWN_CALL_BYTES = 168
};

struct known_call {
    uint64_t context; // The labels that its bytes refer to. Zero if it is empty.
    uint32_t begin_size, end_size;
    uint8_t fields[KNOWN_CALL_BYTES];
    uint64_t bytes;
    struct event event; // Without its times.
};

struct known_calls {
    uint64_t files; // Raise it for each new one.
    struct known_call each[KNOWN_CALLS];
};

static inline uint64_t known_call_context(const struct known_calls *known, const struct item *call)
{
    return hash_integer(known->files << 40 | call->labels->restarts) + call->sequence + 1;
}

static inline uint64_t mix_words(uint64_t hash, struct bytes bytes)
{
    uint64_t word;
    for (size_t at = 0; at + sizeof word < bytes.size; at += sizeof word) {
        memcpy(&word, bytes.data + at, sizeof word);
        hash = (hash << 7 | hash >> 57) ^ word;
    }
    word = 0;
    if (bytes.size >= sizeof word)
        memcpy(&word, bytes.data + bytes.size - sizeof word, sizeof word);
    return (hash + word) * GOLDEN_RATIO;
}

// Where this call belongs, or NULL if it is too long. It may hold another.
static inline struct known_call *known_call_place(struct known_calls *known,
                                                  const struct item *call)
{
    if (!call->end_fields.size ||
        call->begin_fields.size + call->end_fields.size > KNOWN_CALL_BYTES)
        return NULL;
    return &known->each[hash_integer(mix_words(mix_words(call->sequence, call->begin_fields),
                                               call->end_fields)) %
                        KNOWN_CALLS];
}

static inline bool known_call_is(const struct known_call *known, uint64_t context,
                                 const struct item *call)
{
    struct bytes begin = call->begin_fields, end = call->end_fields;
    return known->context == context && known->begin_size == begin.size &&
           known->end_size == end.size && memcmp(known->fields, begin.data, begin.size) == 0 &&
           memcmp(known->fields + begin.size, end.data, end.size) == 0;
}

static inline void known_call_set(struct known_call *known, uint64_t context,
                                  const struct item *call)
{
    known->context = context;
    known->begin_size = (uint32_t)call->begin_fields.size;
    known->end_size = (uint32_t)call->end_fields.size;
    memcpy(known->fields, call->begin_fields.data, known->begin_size);
    memcpy(known->fields + known->begin_size, call->end_fields.data, known->end_size);
}
