// Every function of the table that no other file defines. It is counted, and refused.
// This file must not see their real declarations.
#include "api/api.h"

#define ROWS_WITHOUT_DLA

int sim_enter(enum api_id id, int need);

#define FUNCTION(symbol, ...)                                                                      \
    int symbol(void);                                                                              \
    __attribute__((weak)) int symbol(void)                                                         \
    {                                                                                              \
        return sim_enter(API_##symbol, 0) ?: CUDA_ERROR_NOT_SUPPORTED;                             \
    }
#include "api/rows.h"

__attribute__((visibility("hidden"))) void *const sim_addresses[API_FUNCTION_COUNT] = {
#define FUNCTION(symbol, ...) symbol,
#include "api/rows.h"
};
