// cuGetProcAddress, and the entry points that only a look-up can find.
#include "sim.h"

#include <stdio.h>
#include <string.h>

enum {
    STATUS_NOT_FOUND = 1,
    STATUS_TOO_OLD = 2,
    FIRST_VERSION = 2000,
    SECOND_ABI = 3020
};

// Where a name's meaning changed later than CUDA 3.2. The first match wins.
static const struct {
    const char *name;
    int since;
    const char *symbol;
} revisions[] = {
    {"cuCtxCreate", 12050, "cuCtxCreate_v4"},
    {"cuCtxCreate", 11040, "cuCtxCreate_v3"},
    {"cuEventElapsedTime", 12080, "cuEventElapsedTime_v2"},
    {"cuEventElapsedTime", 0, "cuEventElapsedTime"},
    {"cuCtxSynchronize", 13000, "cuCtxSynchronize_v2"},
    {"cuCtxSynchronize", 0, "cuCtxSynchronize"},
    {"cuCtxGetDevice", 13000, "cuCtxGetDevice_v2"},
    {"cuCtxGetDevice", 0, "cuCtxGetDevice"},
    {"cuLaunchHostFunc", 13010, "cuLaunchHostFunc_v2"},
    {"cuLaunchHostFunc", 0, "cuLaunchHostFunc"},
    {"cuGetProcAddress", 12000, "cuGetProcAddress_v2"},
    {"cuGetProcAddress", 0, "cuGetProcAddress"},
};

static int digest(FUTURE_PARAMETERS)
{
    long sum = a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * last;
    return (int)(sum + (long)(10 * x + 11 * y) + 12 * (long)copy.source.x + 13 * (long)copy.height);
}

int cuFutureCall_v3(FUTURE_PARAMETERS)
{
    return digest(a, b, c, d, e, f, g, h, x, y, copy, last);
}

static void *address_of(const char *symbol, const char *suffix)
{
    char name[128];
    snprintf(name, sizeof name, "%s%s", symbol, suffix);
    enum api_id id = api_find(name);
    return id == API_UNKNOWN ? NULL : sim_addresses[id];
}

static void *find(const char *name, int version, uint64_t flags)
{
    if (strcmp(name, "cuFutureCall") == 0)
        return cuFutureCall_v3;
    if (strcmp(name, "cuUnexportedCall") == 0)
        return digest;
    char symbol[100];
    snprintf(symbol, sizeof symbol, "%s%s", name,
             version >= SECOND_ABI && address_of(name, "_v2") ? "_v2" : "");
    for (size_t i = 0; i < COUNT_OF(revisions); i++) {
        if (strcmp(revisions[i].name, name) == 0 && version >= revisions[i].since) {
            snprintf(symbol, sizeof symbol, "%s", revisions[i].symbol);
            break;
        }
    }
    void *per_thread = address_of(symbol, "_ptsz") ?: address_of(symbol, "_ptds");
    return flags == LOOKUP_PER_THREAD_STREAM && per_thread ? per_thread : address_of(symbol, "");
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    ENTER(cuGetProcAddress, NEEDS_NOTHING);
    REQUIRE(name && function, INVALID_VALUE);
    void *found = version >= FIRST_VERSION ? find(name, version, flags) : NULL;
    REQUIRE(found, NOT_FOUND);
    *function = found;
    return SUCCESS;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status)
{
    ENTER(cuGetProcAddress_v2, NEEDS_NOTHING);
    REQUIRE(name && function, INVALID_VALUE);
    void *found = find(name, version, flags);
    *function = version >= FIRST_VERSION ? found : NULL;
    if (status)
        *status = *function ? SUCCESS : (found ? STATUS_TOO_OLD : STATUS_NOT_FOUND);
    return SUCCESS;
}

int cuGetExportTable(const void **table, const void *id)
{
    static future_function *const private_table[] = {digest};
    ENTER(cuGetExportTable, NEEDS_NOTHING);
    REQUIRE(table && id, INVALID_VALUE);
    *table = private_table;
    return SUCCESS;
}
