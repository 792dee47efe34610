#include "reader/directions.h"

#include "base/common.h"

#include <string.h>

static const char *const names[] = {"HtoD", "DtoH", "DtoD", "HtoH", "HtoA",
                                    "AtoH", "DtoA", "AtoD", "AtoA"};

uint64_t direction_bit(const char *direction)
{
    for (size_t i = 0; *direction && i < COUNT_OF(names); i++)
        if (strcmp(direction, names[i]) == 0)
            return UINT64_C(1) << i;
    return 0;
}

struct directions_text directions_text(uint64_t directions)
{
    struct directions_text all = {""};
    char *end = all.text;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (directions >> i & 1)
            end = stpcpy(stpcpy(end, end == all.text ? "" : ", "), names[i]);
    return all;
}
