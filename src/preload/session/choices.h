// Copies what a `void *` holds or points to, where an enum beside it gives the type.
#pragma once

#include "preload/session/pointees.h"

size_t choices_max_size(const struct api_param *param);
// Writes pointees for the parameter at `index`, and returns their size.
size_t choices_copy(const struct finished_call *call, size_t index, uint8_t *out);
