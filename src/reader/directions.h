// Sets of the directions that copies really had, with a bit for each.
#pragma once

#include <stdint.h>

// Zero for an end that is still unified, and for what is no direction.
uint64_t direction_bit(const char *direction);

struct directions_text {
    char text[9 * sizeof "HtoD,"];
};

// As "HtoD, DtoH", or empty.
struct directions_text directions_text(uint64_t directions);
