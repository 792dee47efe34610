#include "format/packet_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    PACKET_TAG = TRACE_PACKET << 3 | WIRE_BYTES,
    HEADER_MAX = 127
};

bool packet_reader_fail(struct packet_reader *reader, const char *format, ...)
{
    if (reader->state == READ_FAILED)
        return false;
    reader->state = READ_FAILED;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->problem, sizeof reader->problem, format, arguments);
    va_end(arguments);
    return false;
}

bool packet_reader_damaged(struct packet_reader *reader, const char *what)
{
    if (!reader->has_header)
        return packet_reader_fail(reader, "is not a cutrace trace: it lacks cutrace's header");
    return packet_reader_fail(reader, "is damaged before byte %" PRId64 ": %s",
                              (int64_t)gztell(reader->file), what);
}

void packet_reader_start(struct packet_reader *reader, int fd)
{
    *reader = (struct packet_reader){.file = gzdopen(fd, "rb"), .zstd = ZSTD_createDCtx()};
    if (!reader->file)
        close(fd);
    if (!reader->file || !reader->zstd || !buffer_reserve(&reader->stored, TRACE_MAX_PACKET) ||
        !buffer_reserve(&reader->expanded, TRACE_MAX_CHUNK))
        packet_reader_fail(reader, "cannot be read: out of memory");
    else
        gzbuffer(reader->file, 64 * KIB);
}

void packet_reader_open(struct packet_reader *reader, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        packet_reader_start(reader, fd);
    } else {
        *reader = (struct packet_reader){0};
        packet_reader_fail(reader, "cannot be opened: %s", strerror(errno));
    }
}

void packet_reader_close(struct packet_reader *reader)
{
    if (reader->file)
        gzclose(reader->file);
    ZSTD_freeDCtx(reader->zstd);
    buffer_free(&reader->stored);
    buffer_free(&reader->expanded);
    reader->file = NULL;
    reader->zstd = NULL;
}

static bool reach_end(struct packet_reader *reader, bool between_packets)
{
    int error;
    gzerror(reader->file, &error);
    if (error == Z_ERRNO)
        return packet_reader_fail(reader, "cannot be read: %s", strerror(errno));
    if (error != Z_OK && error != Z_BUF_ERROR)
        return packet_reader_fail(reader, "is damaged: its gzip layer is corrupt");
    if (!reader->has_header && between_packets && error == Z_OK)
        return packet_reader_fail(reader, "is empty");
    if (!reader->has_header)
        return packet_reader_fail(reader, "is not a cutrace trace, or is cut inside its header");
    reader->ends_complete &= between_packets && error == Z_OK;
    reader->state = reader->ends_complete && !reader->has_gap ? READ_COMPLETE : READ_CUT;
    return false;
}

static bool read_stored_packet(struct packet_reader *reader, struct bytes *packet)
{
    int byte = gzgetc(reader->file);
    if (byte < 0)
        return reach_end(reader, true);
    if (byte != PACKET_TAG)
        return packet_reader_damaged(reader, "a packet does not start where one should");
    uint64_t length = 0;
    for (int shift = 0; shift == 0 || byte >= 0x80; shift += 7) {
        byte = gzgetc(reader->file);
        if (byte < 0)
            return reach_end(reader, false);
        length |= (uint64_t)(byte & 0x7f) << shift;
        if (length > (reader->has_header ? TRACE_MAX_PACKET : HEADER_MAX) || shift > 28)
            return packet_reader_damaged(reader, "a packet is over the limit of 1 MiB");
    }
    if (gzread(reader->file, reader->stored.data, (unsigned)length) != (int)length)
        return reach_end(reader, false);
    *packet = (struct bytes){reader->stored.data, length};
    return true;
}

// Bounds the time that a small file can cost. A pipe has no position, and only its chunks count.
static bool count_expansion(struct packet_reader *reader, size_t size)
{
    const uint64_t free_allowance = 16 * MIB;
    uint64_t before = reader->expanded_bytes;
    reader->expanded_bytes += size;
    if (reader->expanded_bytes / MIB == before / MIB)
        return true;
    int64_t position = gzoffset(reader->file);
    uint64_t consumed = (uint64_t)(position > 0 ? position : gztell(reader->file));
    if (reader->tell_progress)
        reader->tell_progress(consumed - min_u64(consumed, reader->told_bytes));
    reader->told_bytes = consumed;
    if (reader->expanded_bytes <= free_allowance + TRACE_MAX_EXPANSION * consumed)
        return true;
    return packet_reader_damaged(reader, "it expands over the limit of 2000 to 1");
}

static bool expand_chunk(struct packet_reader *reader, const struct proto_field *chunk)
{
    uint8_t *out = reader->expanded.data;
    size_t size = TRACE_MAX_CHUNK;
    bool too_large, corrupt;
    reader->mixes_compressions |=
        reader->last_chunk_field && reader->last_chunk_field != chunk->number;
    reader->last_chunk_field = chunk->number;
    if (chunk->number == PACKET_ZSTD_CHUNK) {
        size = ZSTD_decompressDCtx(reader->zstd, out, size, chunk->bytes.data, chunk->bytes.size);
        too_large = ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall;
        corrupt = ZSTD_isError(size);
    } else {
        int result = uncompress(out, &size, chunk->bytes.data, chunk->bytes.size);
        too_large = result == Z_BUF_ERROR;
        corrupt = result != Z_OK;
    }
    if (too_large)
        return packet_reader_damaged(reader, "a chunk expands over the limit of 1 MiB");
    if (corrupt || size == 0)
        return packet_reader_damaged(reader, "a compressed chunk is corrupt");
    reader->rest = (struct bytes){out, size};
    return count_expansion(reader, size);
}

static bool take_own_message(struct packet_reader *reader, struct bytes message)
{
    uint64_t format = proto_find(message, CUTRACE_FORMAT).value;
    if (format > TRACE_FORMAT_VERSION)
        return packet_reader_fail(reader,
                                  "has format %" PRIu64 ", and this cutrace reads up to %d: "
                                  "use a newer cutrace",
                                  format, TRACE_FORMAT_VERSION);
    if (format) {
        // A later header starts another trace that was joined to this one.
        reader->has_gap |= reader->has_header && !reader->ends_complete;
        reader->follows_trace = reader->has_header;
        reader->was_last_complete = reader->ends_complete;
        reader->has_header = true;
        reader->headers++;
        reader->unstored_calls += proto_find(message, CUTRACE_UNSTORED_CALLS).value;
    }
    reader->ends_complete = proto_find(message, CUTRACE_IS_COMPLETE).value != 0;
    return true;
}

// The field that makes a packet this layer's business, or one that is all zeros.
static bool find_framing(struct bytes packet, struct proto_field *framing)
{
    *framing = (struct proto_field){0};
    for (struct proto_field field; proto_next(&packet, &field);)
        if (field.number == PACKET_ZSTD_CHUNK || field.number == PACKET_DEFLATE_CHUNK ||
            field.number == PACKET_CUTRACE)
            *framing = field;
    return packet.size == 0;
}

static bool next_of_any_kind(struct packet_reader *reader, struct bytes *packet)
{
    if (reader->rest.size == 0)
        return read_stored_packet(reader, packet) && count_expansion(reader, packet->size + 2);
    struct proto_field field;
    if (!proto_next(&reader->rest, &field) || field.number != TRACE_PACKET ||
        field.wire != WIRE_BYTES)
        return packet_reader_damaged(reader, "a chunk does not hold whole packets");
    *packet = field.bytes;
    return true;
}

bool packet_reader_next(struct packet_reader *reader, struct bytes *packet)
{
    while (reader->state == READ_GOING) {
        bool in_chunk = reader->rest.size > 0;
        struct proto_field framing;
        if (!next_of_any_kind(reader, packet))
            return false;
        if (!find_framing(*packet, &framing))
            return packet_reader_damaged(reader, "a packet is malformed");
        if (framing.number == PACKET_CUTRACE && !take_own_message(reader, framing.bytes))
            return false;
        if (!reader->has_header)
            return packet_reader_damaged(reader, "no header");
        if (framing.number == PACKET_CUTRACE)
            continue;
        reader->ends_complete = false;
        if (!framing.number)
            return true;
        if (in_chunk)
            return packet_reader_damaged(reader, "a chunk is nested in a chunk");
        expand_chunk(reader, &framing);
    }
    return false;
}
