// Turns items into events, and counts them in the catalog.
#pragma once

#include "reader/catalog.h"
#include "reader/known_calls.h"

struct decoded {
    struct event event;       // Of the kind EVENT_OF_NOTHING if the item makes none.
    struct call_counts calls; // One for a call, and any number for a note that counts calls.
};

void decode(struct catalog *catalog, struct known_calls *known, const struct item *item,
            struct decoded *decoded);
// Takes a result by its name.
bool is_device_fault(const char *result);
