// A second libcuda.so.1, in which every function of the table succeeds and keeps what it was
// given. It lets one test call the whole API.
#pragma once

#include <stdint.h>

enum {
    ECHO_WORDS = 20
};

// On x86-64, the first six words travel in registers and the rest on the stack.
struct echo_stack {
    uint64_t words[ECHO_WORDS - 6];
};

#define ECHO_PARAMETERS                                                                            \
    uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, float x, float y,      \
        struct echo_stack stack
typedef int echo_function(ECHO_PARAMETERS);

struct echo {
    const char *symbol;
    uint64_t registers[6];
    float floats[2];
    struct echo_stack stack;
};

// Where the next call of this one's symbol is kept. That call sets it back to NULL.
extern struct echo *echo_next_call;
