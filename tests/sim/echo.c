#include "echo.h"

#include <string.h>

struct echo *echo_next_call;

static __attribute__((noinline)) int keep(const struct echo *call)
{
    if (echo_next_call && strcmp(echo_next_call->symbol, call->symbol) == 0) {
        *echo_next_call = *call;
        echo_next_call = NULL;
    }
    return 0;
}

#define FUNCTION(symbol, ...)                                                                      \
    echo_function symbol;                                                                          \
    int symbol(ECHO_PARAMETERS)                                                                    \
    {                                                                                              \
        return keep(&(struct echo){#symbol, {a, b, c, d, e, f}, {x, y}, stack});                   \
    }
#include "api/rows.h"
