#include "api/api.h"

#include "base/os/files.h"

#include <stdlib.h>
#include <string.h>

static int compare_symbol(const void *symbol, const void *function)
{
    return strcmp(symbol, ((const struct api_function *)function)->symbol);
}

enum api_id api_find(const char *symbol)
{
    const struct api_function *found =
        bsearch(symbol, api_functions, API_FUNCTION_COUNT, sizeof *found, compare_symbol);
    return found ? (enum api_id)(found - api_functions) : API_UNKNOWN;
}

const struct api_function *api_find_name(const char *name)
{
    enum api_id id = api_find(name);
    return id != API_UNKNOWN && api_functions[id].base == id ? &api_functions[id] : NULL;
}

bool api_is_device_fault(uint32_t result)
{
    return api_value_name(api_device_fault_type, result) != NULL;
}

const char *api_category_name(enum api_category category)
{
#define X(name) #name,
    static const char *const names[] = {API_CATEGORIES(X)};
#undef X
    return names[category];
}

static int compare_value(const void *key, const void *named)
{
    uint64_t wanted = *(const uint64_t *)key;
    uint64_t value = ((const struct api_named_value *)named)->value;
    return (wanted > value) - (wanted < value);
}

const char *api_value_name(const struct api_type *type, uint64_t value)
{
    const struct api_named_value *found =
        bsearch(&value, type->values, type->count, sizeof *found, compare_value);
    return found ? found->name : NULL;
}

size_t api_name_length(const char *symbol)
{
    size_t length = strlen(symbol);
    if (text_ends_with(symbol, "_ptds") || text_ends_with(symbol, "_ptsz"))
        length -= strlen("_ptds");
    size_t number = length;
    while (number > 0 && symbol[number - 1] >= '0' && symbol[number - 1] <= '9')
        number--;
    bool has_version = number < length && number > 2 && memcmp(symbol + number - 2, "_v", 2) == 0;
    return has_version ? number - 2 : length;
}
