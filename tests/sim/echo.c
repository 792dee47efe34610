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

#define WORD(n) w##n
#define FUNCTION(symbol, ...)                                                                      \
    echo_function symbol;                                                                          \
    int symbol(ECHO_PARAMETERS)                                                                    \
    {                                                                                              \
        return keep(&(struct echo){#symbol, {ECHO_EACH(WORD)}, {x, y}});                           \
    }
#include "api/rows.h"
