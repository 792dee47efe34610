#include "base/arena/names.h"

#include "base/arena/intern.h"

#include <string.h>

#define OVERFLOW_ID UINT32_MAX

name_id names_add(const char *text)
{
    return intern(text, strnlen(text, NAME_MAX_LENGTH), SIZE_MAX) ?: OVERFLOW_ID;
}

const char *names_text(name_id id)
{
    return id == OVERFLOW_ID ? "(too many names)" : interned_bytes(id);
}
