// The argument keys that readers look for, as numbers. A label gets its number when it is defined,
// which spares each event a run of string comparisons.
#pragma once

#include "format/schema.h"

#include <string.h>

#define KNOWN_KEYS(X)                                                                              \
    X(SYMBOL, KEY_SYMBOL)                                                                          \
    X(RESULT, KEY_RESULT)                                                                          \
    X(KERNEL, KEY_KERNEL)                                                                          \
    X(CAPTURED, KEY_CAPTURED)                                                                      \
    X(BYTES, KEY_BYTES)                                                                            \
    X(DIRECTION, KEY_DIRECTION)                                                                    \
    X(STACK, KEY_STACK)                                                                            \
    X(STACK_ID, KEY_STACK_ID)                                                                      \
    X(CALL, KEY_CALL)                                                                              \
    X(CATEGORY, KEY_CATEGORY)                                                                      \
    X(COUNT, KEY_COUNT)                                                                            \
    X(ERRORS, KEY_ERRORS)                                                                          \
    X(DEVICE, KEY_DEVICE)                                                                          \
    X(THREAD, KEY_THREAD)                                                                          \
    X(QUEUED, KEY_QUEUED)                                                                          \
    X(TOTAL, KEY_TOTAL)                                                                            \
    X(FOLDED, KEY_FOLDED)                                                                          \
    X(DROPPED, KEY_DROPPED)                                                                        \
    X(TIME, KEY_TIME)                                                                              \
    X(START, KEY_START)                                                                            \
    X(EXACT, KEY_EXACT)                                                                            \
    X(IN_GRAPH, KEY_IN_GRAPH)                                                                      \
    X(GRAPH, KEY_GRAPH)                                                                            \
    X(TWIN, KEY_TWIN)                                                                              \
    X(OBSTACLE, KEY_OBSTACLE)                                                                      \
    X(CALL_DIRECTION, KEY_CALL_DIRECTION)                                                          \
    X(CONTINUES, KEY_CONTINUES)                                                                    \
    X(STREAM, KEY_STREAM)                                                                          \
    X(HOST_MEMORY, "host_memory")                                                                  \
    X(STREAM_HANDLE, "hStream")                                                                    \
    X(NEW_STREAM, "phStream")                                                                      \
    X(EVENT_HANDLE, "hEvent")                                                                      \
    X(GRAPH_HANDLE, "hGraph")                                                                      \
    X(GRAPH_EXEC_HANDLE, "hGraphExec")                                                             \
    X(CONTEXT, "ctx")                                                                              \
    X(NEW_CONTEXT, "pctx")                                                                         \
    X(DEVICE_HANDLE, "dev")                                                                        \
    X(HOLDS_GIL, KEY_HOLDS_GIL)                                                                    \
    X(STARTED, KEY_STARTED)                                                                        \
    X(GRID_X, "gridDimX")                                                                          \
    X(GRID_Y, "gridDimY")                                                                          \
    X(GRID_Z, "gridDimZ")                                                                          \
    X(BLOCK_X, "blockDimX")                                                                        \
    X(BLOCK_Y, "blockDimY")                                                                        \
    X(BLOCK_Z, "blockDimZ")

enum key {
    IS_OTHER_KEY,
#define X(name, text) IS_##name,
    KNOWN_KEYS(X)
#undef X
};

static inline enum key key_for_text(const char *key)
{
#define X(name, text) text,
    static const char *const texts[] = {KNOWN_KEYS(X)};
#undef X
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (strcmp(key, texts[i]) == 0)
            return (enum key)(i + 1);
    return IS_OTHER_KEY;
}
