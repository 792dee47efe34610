// Protobuf's wire format: appending fields to a buffer, and walking the fields of a message.
#pragma once

#include "base/buffer.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};
enum {
    VARINT_MAX = 10,
    FIELD_HEAD_MAX = 2 * VARINT_MAX
};

static inline uint8_t *proto_raw_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline uint8_t *proto_raw_field(uint8_t *at, uint32_t number, enum wire_type wire,
                                       uint64_t value)
{
    at = proto_raw_varint(at, number << 3 | wire);
    if (wire != WIRE_FIXED64)
        return proto_raw_varint(at, value);
    memcpy(at, &value, sizeof value);
    return at + sizeof value;
}

// For WIRE_BYTES the value is the length of what the caller appends next.
static inline void proto_put(struct buffer *out, uint32_t number, enum wire_type wire,
                             uint64_t value)
{
    uint8_t *start = buffer_reserve(out, FIELD_HEAD_MAX);
    if (start)
        out->size += (size_t)(proto_raw_field(start, number, wire, value) - start);
}

static inline void proto_put_varint(struct buffer *out, uint32_t number, uint64_t value)
{
    proto_put(out, number, WIRE_VARINT, value);
}

static inline void proto_put_bytes(struct buffer *out, uint32_t number, const void *bytes,
                                   size_t size)
{
    proto_put(out, number, WIRE_BYTES, size);
    buffer_append(out, bytes, size);
}

static inline void proto_put_text(struct buffer *out, uint32_t number, const char *text)
{
    proto_put_bytes(out, number, text, strlen(text));
}

// An element of a packed list.
static inline void proto_append_varint(struct buffer *out, uint64_t value)
{
    uint8_t *start = buffer_reserve(out, VARINT_MAX);
    if (start)
        out->size += (size_t)(proto_raw_varint(start, value) - start);
}

// Opens a nested message. Give the result to proto_close() after the last field.
static inline size_t proto_open(struct buffer *out, uint32_t number)
{
    proto_put(out, number, WIRE_BYTES, 0);
    return out->size;
}

void proto_close_long(struct buffer *out, size_t start);

static inline void proto_close(struct buffer *out, size_t start)
{
    size_t length = out->size - start;
    if (LIKELY(length < 0x80 && !out->failed))
        out->data[start - 1] = (uint8_t)length;
    else
        proto_close_long(out, start);
}

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct proto_field {
    uint32_t number;
    enum wire_type wire;
    uint64_t value;     // Zero for WIRE_BYTES.
    struct bytes bytes; // Empty unless WIRE_BYTES, so a field of the wrong type is harmless.
};

static ALWAYS_INLINE bool proto_take_varint(struct bytes *in, uint64_t *value)
{
    if (LIKELY(in->size && in->data[0] < 0x80)) {
        *value = *in->data++;
        in->size--;
        return true;
    }
    // Up to eight bytes are read at once, and their groups of seven bits are then closed up.
    uint64_t word = 0, ends = 0;
    if (LIKELY(in->size >= sizeof word)) {
        memcpy(&word, in->data, sizeof word);
        ends = ~word & 0x8080808080808080;
    }
    if (LIKELY(ends)) {
        size_t length = (size_t)__builtin_ctzll(ends) / 8 + 1;
        word &= ends ^ (ends - 1);
        word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
        word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
        *value = (word & 0x0fffffff) | (word & 0x0fffffff00000000) >> 4;
        *in = (struct bytes){in->data + length, in->size - length};
        return true;
    }
    *value = 0;
    for (size_t i = 0; i < in->size && i < VARINT_MAX; i++) {
        *value |= (uint64_t)(in->data[i] & 0x7f) << (7 * i);
        if (in->data[i] < 0x80) {
            *in = (struct bytes){in->data + i + 1, in->size - i - 1};
            return true;
        }
    }
    return false;
}

// For a reader that knows which field is likely to be next, and whose number is below 16. It takes
// a varint's value, or the length of bytes. After a failure, `in` may have moved.
static ALWAYS_INLINE bool proto_take_expected(struct bytes *in, uint8_t number, uint8_t wire,
                                              uint64_t *value)
{
    if (!in->size || in->data[0] != (number << 3 | wire))
        return false;
    *in = (struct bytes){in->data + 1, in->size - 1};
    return proto_take_varint(in, value);
}

// Takes the next field off `message`. If this fails and bytes are left, they are malformed.
static ALWAYS_INLINE bool proto_next(struct bytes *message, struct proto_field *field)
{
    struct bytes in = *message;
    uint64_t tag;
    if (!proto_take_varint(&in, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    *field = (struct proto_field){.number = (uint32_t)(tag >> 3), .wire = tag & 7};
    uint64_t length = 0;
    if (field->wire == WIRE_VARINT) {
        if (!proto_take_varint(&in, &field->value))
            return false;
    } else if (field->wire == WIRE_BYTES) {
        if (!proto_take_varint(&in, &length) || length > in.size)
            return false;
        field->bytes = (struct bytes){in.data, length};
    } else {
        length = field->wire == WIRE_FIXED64 ? 8 : 4;
        if ((field->wire != WIRE_FIXED64 && field->wire != WIRE_FIXED32) || length > in.size)
            return false;
        uint64_t value = 0;
        memcpy(&value, in.data, length);
        field->value = value;
    }
    *message = (struct bytes){in.data + length, in.size - length};
    return true;
}

// The first field with this number, or one that is all zeros.
struct proto_field proto_find(struct bytes message, uint32_t number);
