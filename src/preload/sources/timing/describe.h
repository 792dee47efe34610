// Fills in what an operation's slice will say, on the calling thread, after a call that succeeded.
#pragma once

#include "preload/session/pointees.h"
#include "preload/sources/timing/state.h"

void describe_operation(struct operation *operation, const struct finished_call *call);
