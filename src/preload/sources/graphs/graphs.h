// What each executable graph holds, read from its graph when it is instantiated or updated.
#pragma once

#include "preload/sources/timing/observe.h"

void graphs_after_instantiate(struct observed_call *observed);
void graphs_after_update(struct observed_call *observed);
void graphs_forget(struct observed_call *observed);
// In the form of a work_record's name. Zero if unknown. This takes the lock.
name_id graphs_nodes_of(uint64_t executable);
