// Fills in what an operation's slice will say, on the calling thread, after a call that succeeded.
#pragma once

#include "preload/session/pointees.h"
#include "preload/sources/timing/state.h"

// The enum api_memory of a unified address.
uint8_t memory_at(uint64_t address);
void describe_operation(struct operation *operation, const struct finished_call *call);
