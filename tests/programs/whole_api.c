// Calls every function of the table, by its export and through dlsym, against the echo driver.
#include "../sim/echo.h"
#include "pool/record.h"
#include "preload/hook/abi.h"

#include <dlfcn.h>
#include <stdio.h>

#define FUNCTION(symbol, ...) echo_function symbol;
#include "api/rows.h"

static echo_function *const exports[] = {
#define FUNCTION(symbol, ...) symbol,
#include "api/rows.h"
};

// Argument N is N + 1, a float is N + 1.5, and every pointer points at zeros.
static struct echo arguments_for(const struct api_function *function, size_t *words)
{
    static uint64_t zeros[PAYLOAD_MAX];
    struct echo call = {.symbol = function->symbol};
    size_t registers = 0, floats = 0, stack = ARGUMENT_REGISTERS;
    for (size_t i = 0; i < function->arity; i++) {
        const struct api_param *param = &function->params[i];
        bool is_pointer = param->passing != API_VALUE && !abi_is_on_stack(param);
        uint64_t word = is_pointer ? (uintptr_t)zeros : i + 1;
        // A caller may leave anything above a narrow argument.
        if (param->passing == API_VALUE && param->type->size <= 4)
            word |= UINT64_C(0xbad) << 32;
        if (abi_is_on_stack(param))
            for (size_t part = 0; part < param->type->size / 8U; part++)
                call.words[stack++] = word;
        else if (param->passing == API_VALUE && param->type->kind == API_FLOAT)
            call.floats[floats++] = (float)i + 1.5F;
        else if (registers < ARGUMENT_REGISTERS)
            call.words[registers++] = word;
        else
            call.words[stack++] = word;
    }
    *words = stack > ARGUMENT_REGISTERS ? stack : registers;
    return call;
}

static bool arrives_unchanged(const struct api_function *function, echo_function *entry)
{
    size_t words;
    struct echo sent = arguments_for(function, &words), seen = {.symbol = function->symbol};
    echo_next_call = &seen;
#define WORD(n) sent.words[n]
    int result = entry(ECHO_EACH(WORD), sent.floats[0], sent.floats[1]);
    // A stream callback is the one argument that cutrace replaces.
    if (strstr(function->name, "AddCallback") || strstr(function->name, "LaunchHostFunc"))
        seen.words[1] = sent.words[1];
    bool has_floats = sent.floats[0] != 0;
    return result == 0 && !echo_next_call && memcmp(seen.words, sent.words, 8 * words) == 0 &&
           (!has_floats || (seen.floats[0] == sent.floats[0] && seen.floats[1] == sent.floats[1]));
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
