// Calls every function of the table, by its export and through dlsym, against the echo driver.
#include "../sim/echo.h"
#include "api/api.h"
#include "rings/record.h"

#include <dlfcn.h>
#include <stdio.h>

#define FUNCTION(symbol, ...) echo_function symbol;
#include "api/rows.h"

static echo_function *const exports[] = {
#define FUNCTION(symbol, ...) symbol,
#include "api/rows.h"
};

// Argument N is N + 1, a float is N + 1.5, and every pointer points at zeros.
static struct echo arguments_for(const struct api_function *function, size_t *stack_words)
{
    static uint64_t zeros[PAYLOAD_MAX];
    struct echo call = {.symbol = function->symbol};
    size_t registers = 0, floats = 0, stack = 0;
    for (size_t i = 0; i < function->arity; i++) {
        const struct api_param *param = &function->params[i];
        uint64_t word = param->passing >= API_IN ? (uintptr_t)zeros : i + 1;
        // A caller may leave anything above a narrow argument.
        if (param->passing == API_VALUE && param->type->size <= 4)
            word |= UINT64_C(0xbad) << 32;
        if (param->passing == API_COPIED)
            for (size_t part = 0; part < param->type->size / 8U; part++)
                call.stack.words[stack++] = word;
        else if (param->passing == API_VALUE && param->type->kind == API_FLOAT)
            call.floats[floats++] = (float)i + 1.5F;
        else if (registers < COUNT_OF(call.registers))
            call.registers[registers++] = word;
        else
            call.stack.words[stack++] = word;
    }
    *stack_words = stack;
    return call;
}

static bool arrives_unchanged(const struct api_function *function, echo_function *entry)
{
    size_t stack_words;
    struct echo sent = arguments_for(function, &stack_words), seen = {.symbol = function->symbol};
    const uint64_t *r = sent.registers;
    echo_next_call = &seen;
    int result =
        entry(r[0], r[1], r[2], r[3], r[4], r[5], sent.floats[0], sent.floats[1], sent.stack);
    // A stream callback is the one argument that cutrace replaces.
    if (strstr(function->name, "AddCallback") || strstr(function->name, "LaunchHostFunc"))
        seen.registers[1] = r[1];
    bool has_floats = sent.floats[0] != 0;
    return result == 0 && !echo_next_call &&
           memcmp(seen.registers, r, 8 * min_u64(6, function->arity)) == 0 &&
           (!has_floats ||
            (seen.floats[0] == sent.floats[0] && seen.floats[1] == sent.floats[1])) &&
           memcmp(&seen.stack, &sent.stack, 8 * stack_words) == 0;
}

int main(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    size_t good = 0;
    for (size_t id = 0; id < API_FUNCTION_COUNT; id++) {
        const struct api_function *function = &api_functions[id];
        if (arrives_unchanged(function, exports[id]) &&
            arrives_unchanged(function, dlsym(driver, function->symbol)))
            good++;
        else
            printf("%s was changed\n", function->symbol);
    }
    printf("%zu arrived\n", good);
    return good != API_FUNCTION_COUNT;
}
