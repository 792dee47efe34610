#include "format/proto.h"

void proto_close_long(struct buffer *out, size_t start)
{
    if (out->failed || !buffer_reserve(out, VARINT_MAX))
        return;
    size_t length = out->size - start;
    uint8_t encoded[VARINT_MAX];
    size_t extra = (size_t)(proto_raw_varint(encoded, length) - encoded) - 1;
    memmove(out->data + start + extra, out->data + start, length);
    memcpy(out->data + start - 1, encoded, extra + 1);
    out->size += extra;
}

struct proto_field proto_find(struct bytes message, uint32_t number)
{
    for (struct proto_field field; proto_next(&message, &field);)
        if (field.number == number)
            return field;
    return (struct proto_field){0};
}
