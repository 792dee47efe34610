// Finds the live object that an address falls in. It expects the ledger's lock, and knows of
// nothing unless CUTRACE_ARGS=kernel.
#pragma once

#include "preload/ledger/objects.h"

void spans_add(object_id id);
void spans_remove(object_id id);
// A tensor, if one holds the address, and else the allocation or mapping. Zero if there is none.
object_id spans_find(uint64_t address);
