// Virtual memory. A physical allocation lives until its last handle and its last mapping are gone.
#pragma once

#include "preload/ledger/objects.h"
#include "preload/sources/source.h"

void virtual_after_create(struct observed_call *observed);
void virtual_after_import(struct observed_call *observed);
void virtual_after_map(struct observed_call *observed);
void virtual_after_unmap(struct observed_call *observed);
void virtual_after_retain(struct observed_call *observed);
// Ends one handle of it. Expects the lock.
void virtual_release(object_id physical, enum change change, stack_id stack);
