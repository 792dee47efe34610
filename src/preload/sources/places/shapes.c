#include "preload/sources/places/shapes.h"

_Atomic uint64_t known_shapes[(1 << SHAPE_KEY_BITS) / 64];

void shape_read(const struct finished_call *call, uint32_t shape[SHAPE_VALUES])
{
    bool has_config = call->function->params[0].passing == API_IN;
    bool has_shape = has_config || call->function->arity > SHAPE_VALUES;
    for (size_t i = 0; i < SHAPE_VALUES; i++) {
        struct api_place in_config = {0, 4, true, (uint16_t)(4 * i)};
        struct api_place in_words = {(uint8_t)(1 + i), .size = 4};
        shape[i] = has_shape ? (uint32_t)place_read(call, has_config ? in_config : in_words, 0) : 0;
    }
}

uint32_t shape_key_of(const struct finished_call *call)
{
    uint32_t shape[SHAPE_VALUES];
    shape_read(call, shape);
    return shape_key(place_read(call, call->function->kernel, 0), shape);
}
