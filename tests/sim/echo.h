// A second libcuda.so.1, in which every function of the table succeeds and keeps what it was
// given. It lets one test call the whole API.
#pragma once

#include <stdint.h>

enum {
    ECHO_WORDS = 20
};

// The first words travel in registers and the rest on the stack.
#define ECHO_EACH(X)                                                                               \
    X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7), X(8), X(9), X(10), X(11), X(12), X(13), X(14), \
        X(15), X(16), X(17), X(18), X(19)
#define ECHO_PARAMETER(n) uint64_t w##n
#define ECHO_PARAMETERS ECHO_EACH(ECHO_PARAMETER), float x, float y
typedef int echo_function(ECHO_PARAMETERS);

struct echo {
    const char *symbol;
    uint64_t words[ECHO_WORDS];
    float floats[2];
};

// Where the next call of this one's symbol is kept. That call sets it back to NULL.
extern struct echo *echo_next_call;
