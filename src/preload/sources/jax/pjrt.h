// The little that cutrace uses of PJRT, the C interface between JAX and its CUDA plugin. Its table
// and its structures only ever grow at their ends.
#pragma once

#include "base/common.h"

enum pjrt_function {
    PJRT_ERROR_DESTROY = 0,
    PJRT_ERROR_MESSAGE = 1,
    PJRT_ERROR_CODE = 2,
    PJRT_CLIENT_DESTROY = 11,
    PJRT_BUFFER_FROM_HOST = 22,
    PJRT_DEVICE_ORDINAL = 31,
    PJRT_DEVICE_MEMORY = 34,
    PJRT_EXECUTABLE_DESTROY = 40,
    PJRT_EXECUTABLE_OUTPUTS = 44,
    PJRT_LOADED_DESTROY = 50,
    PJRT_LOADED_EXECUTABLE = 51,
    PJRT_LOADED_EXECUTE = 55,
    PJRT_BUFFER_DESTROY = 58,
    PJRT_BUFFER_SIZE = 64,
    PJRT_BUFFER_DEVICE = 65,
    PJRT_BUFFER_DELETE = 67,
    PJRT_BUFFER_IS_DELETED = 68,
    PJRT_BUFFER_COPY_TO_DEVICE = 69,
    PJRT_BUFFER_IS_ON_HOST = 71,
    PJRT_BUFFER_COPY_TO_MEMORY = 92,
    PJRT_MOST_FUNCTIONS = 500
};

// Each function takes one structure, in which every field that is used here fills a word.
enum pjrt_word {
    PJRT_SUBJECT = 2,
    PJRT_ANSWER = 3,
    PJRT_MESSAGE_SIZE = 4,
    PJRT_COPY = 4,
    PJRT_UPLOAD = 14,

    PJRT_ARGUMENT_LISTS = 4,
    PJRT_DEVICE_COUNT = 5,
    PJRT_ARGUMENT_COUNT = 6,
    PJRT_OUTPUT_LISTS = 7,

    // The word after each of the last three says whether it is set.
    PJRT_BYTES_IN_USE = 3,
    PJRT_PEAK_BYTES = 4,
    PJRT_LARGEST_FREE = 18,
    PJRT_POOL_BYTES = 20,
};

enum {
    PJRT_OLDEST_MINOR = 40,
    PJRT_RESOURCE_EXHAUSTED = 8
};

// Returns an error, or zero.
typedef uint64_t pjrt_call(uint64_t *words);

struct pjrt_table {
    size_t size;
    uint64_t extensions, version_header[2];
    int major, minor;
    pjrt_call *functions[PJRT_MOST_FUNCTIONS];
};

// Longer than any structure, since a newer plugin refuses one that is shorter than its own.
struct pjrt_question {
    uint64_t words[64];
};

extern HIDDEN const struct pjrt_table *pjrt_plugin;

// False if the plugin refused.
static inline bool pjrt_ask(enum pjrt_function function, uint64_t subject,
                            struct pjrt_question *out)
{
    *out = (struct pjrt_question){{sizeof *out, [PJRT_SUBJECT] = subject}};
    uint64_t error = pjrt_plugin->functions[function](out->words);
    if (error) {
        *out = (struct pjrt_question){{sizeof *out, [PJRT_SUBJECT] = error}};
        pjrt_plugin->functions[PJRT_ERROR_DESTROY](out->words);
    }
    return !error;
}

// Zero if the plugin refused.
static inline uint64_t pjrt_answer(enum pjrt_function function, uint64_t subject)
{
    struct pjrt_question question;
    return pjrt_ask(function, subject, &question) ? question.words[PJRT_ANSWER] : 0;
}
