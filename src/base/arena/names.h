// One lasting copy of each name, so that a record can carry a number instead. Any thread may call.
#pragma once

#include "base/arena/arena.h"

// Zero is no name.
typedef arena_id name_id;

// Longer names are cut short.
enum {
    NAME_MAX_LENGTH = 32 * 1024
};

// When there is no room left, every new name gets the id of a text that says so.
name_id names_add(const char *text);
const char *names_text(name_id id);
