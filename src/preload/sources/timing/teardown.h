// Keeps the poller out of a context while a call may destroy it, and forgets it afterwards.
#pragma once

#include "preload/sources/source.h"

// NULL unless the function begins or ends the life of a context or a stream.
const struct observer *teardown_observer_for(const struct api_function *function);
