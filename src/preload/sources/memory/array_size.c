#include "preload/sources/memory/array_size.h"

enum {
    FLAG_LAYERED = 0x01,
    FLAG_CUBEMAP = 0x04,
    FLAG_SPARSE = 0x40,
    FLAG_DEFERRED_MAPPING = 0x80,
    FIRST_COMPRESSED = 0x91,
    LAST_COMPRESSED = 0x9e,
    COMPRESSED_BLOCK = 4
};

// By CUarray_format. Video formats give the average over their planes.
static uint64_t bits_per_element(uint32_t format, uint64_t channels)
{
    // clang-format off
    static const uint8_t of_channel[] = {
        [0x01] = 8, 16, 32, [0x08] = 8, 16, 32, [0x10] = 16, [0x20] = 32};
    static const uint8_t of_element[] = {
        [0x50] = 32, 16, 32, 12, 24, 16, 32, 24, 48, 12, 24, 16, 32, 24, 48,
        [FIRST_COMPRESSED] = 4, 4, 8, 8, 8, 8, 4, 4, 8, 8, 8, 8, 8, 8,
        [0x9f] = 24, [0xa1] = 24, 16, 32, 32, 16, 32, 32, 32, 32,
        [0xb0] = 12, 64, 24, 48, 24, 48,
        [0xc0] = 8, 16, 32, 16, 32, 64, 8, 16, 32, 16, 32, 64};
    // clang-format on
    if (format < COUNT_OF(of_channel) && of_channel[format])
        return of_channel[format] * channels;
    return format < COUNT_OF(of_element) && of_element[format] ? of_element[format] : 8 * channels;
}

uint64_t array_size(struct array_shape shape)
{
    if (shape.flags & (FLAG_SPARSE | FLAG_DEFERRED_MAPPING))
        return 0;
    bool has_layers = shape.flags & (FLAG_LAYERED | FLAG_CUBEMAP);
    bool is_compressed = shape.format >= FIRST_COMPRESSED && shape.format <= LAST_COMPRESSED;
    size_t block = is_compressed ? COMPRESSED_BLOCK : 1;
    uint64_t elements = 0;
    // The driver makes no more levels than it takes to reach a single element.
    for (uint32_t level = 0; level < max_u64(1, shape.levels) && level < 64; level++) {
        uint64_t width = max_u64(1, shape.extent[0] >> level);
        uint64_t height = max_u64(1, shape.extent[1] >> level);
        uint64_t depth = max_u64(1, shape.extent[2] >> (has_layers ? 0 : level));
        elements += round_up(width, block) * round_up(height, block) * depth;
        if (width == 1 && height == 1 && (has_layers || depth == 1))
            break;
    }
    return (elements * bits_per_element(shape.format, shape.channels) + 7) / 8;
}
