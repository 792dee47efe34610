// Stands in for JAX's CUDA plugin: a pool that is taken whole at first use, behind PJRT's table. An
// executable is a list of numbers: its temporary bytes, how many outputs it has, and their sizes.
// It takes its first argument's memory over if it has any argument.
#include "../sim/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define POOL_BYTES (UINT64_C(768) << 20)
#define AT(word) ((uint64_t *)(uintptr_t)(word)) // NOLINT(performance-no-int-to-ptr)

typedef uint64_t call(uint64_t *words);
static struct {
    size_t size;
    uint64_t header[3];
    int major, minor;
    call *functions[120];
} table = {sizeof table, .minor = 81};

static uint64_t in_use, peak, device;
static CUdeviceptr pool;

static uint64_t take(uint64_t bytes)
{
    if (!pool)
        cuMemAlloc_v2(&pool, POOL_BYTES);
    char *message = NULL;
    if (in_use + bytes > POOL_BYTES &&
        asprintf(&message, "Out of memory while trying to allocate %.2fMiB.",
                 (double)bytes / (1 << 20)) > 0)
        return (uintptr_t)message;
    in_use += bytes;
    peak = in_use > peak ? in_use : peak;
    return 0;
}

// An array is its size, which is zero once it is deleted.
static uint64_t make(uint64_t bytes, uint64_t *array)
{
    uint64_t error = take(bytes);
    if (!error)
        *array = (uintptr_t)memcpy(malloc(sizeof bytes), &bytes, sizeof bytes);
    return error;
}

static uint64_t delete_array(uint64_t *words)
{
    in_use -= *AT(words[2]);
    return *AT(words[2]) = 0;
}

static uint64_t execute(uint64_t *words)
{
    const uint64_t *plan = AT(words[2]);
    if (words[6])
        delete_array((uint64_t[]){[2] = *AT(*AT(words[4]))});
    uint64_t error = take(plan[0]);
    if (error)
        return error;
    for (size_t i = 0; i < plan[1] && !error; i++)
        error = make(plan[2 + i], &AT(*AT(words[7]))[i]);
    in_use -= plan[0];
    return error;
}

static uint64_t read_memory(uint64_t *words)
{
    const uint64_t stats[22] = {
        [3] = in_use, peak, 1, [20] = pool ? POOL_BYTES : 0, !getenv("PJRT_HAS_NO_POOL")};
    memcpy(words + 3, stats + 3, sizeof stats - 3 * sizeof *stats);
    return 0;
}

// clang-format off
#define SMALL_CALLS(X) \
    X(0, free(AT(words[2]))) \
    X(1, words[3] = words[2]; words[4] = strlen((char *)AT(words[2]))) \
    X(2, words[3] = 8) \
    X(11, (void)words) \
    X(22, return make(*AT(words[5]), &words[14])) \
    X(31, words[3] = 0) \
    X(40, (void)words) \
    X(44, words[3] = AT(words[2])[1]) \
    X(50, (void)words) \
    X(51, words[3] = words[2]) \
    X(58, delete_array(words); free(AT(words[2]))) \
    X(64, words[3] = *AT(words[2])) \
    X(65, words[3] = (uintptr_t)&device) \
    X(68, words[3] = !*AT(words[2])) \
    X(71, words[3] = 0) \
    X(92, return make(*AT(words[2]), &words[4]))
// clang-format on

#define X(position, body)                                                                          \
    static uint64_t call_##position(uint64_t *words) /* NOLINT(readability-non-const-parameter) */ \
    {                                                                                              \
        body;                                                                                      \
        return 0;                                                                                  \
    }
SMALL_CALLS(X)
#undef X

void *get_table(void) __asm__("GetPjrtApi");
void *get_table(void)
{
#define X(position, body) table.functions[position] = call_##position;
    SMALL_CALLS(X)
    table.functions[34] = read_memory;
    table.functions[55] = execute;
    table.functions[67] = delete_array;
    table.major = getenv("PJRT_IS_NEWER") != NULL;
    return &table;
}
