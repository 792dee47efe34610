#include "base/buffer.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t capacity = max_u64(max_u64(256, 2 * buffer->capacity), buffer->size + extra + 1);
    uint8_t *data = memory_resize(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(struct buffer *buffer)
{
    memory_free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t wanted = 64; buffer_reserve(buffer, wanted);) {
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf((char *)buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        wanted = (size_t)length;
        if (wanted < room) {
            buffer->size += wanted;
            return;
        }
    }
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (buffer->size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}
