// Streams the packets of a trace file, through gzip and through compressed chunks, in fixed
// memory. Owned by one thread. The file is untrusted.
#pragma once

#include "format/proto.h"
#include "format/schema.h"

enum read_state {
    READ_GOING,
    READ_COMPLETE,
    READ_CUT, // Everything before the cut was delivered.
    READ_FAILED,
};

struct packet_reader {
    enum read_state state;
    char problem[256]; // For READ_FAILED: a sentence whose subject is the file.
    uint32_t last_chunk_field;
    bool mixes_compressions;
    uint64_t unstored_calls;
    void (*tell_progress)(uint64_t more_bytes); // May be NULL.
    uint64_t told_bytes;

    struct gzFile_s *file;
    struct ZSTD_DCtx_s *zstd;
    struct buffer stored;   // One packet, as the file holds it.
    struct buffer expanded; // That packet's chunk.
    struct bytes rest;      // Of `expanded`.
    uint64_t expanded_bytes;
    uint64_t headers;
    bool has_header;
    bool ends_complete;
    bool has_gap;
    bool follows_trace; // In this file: the latest header was not the first.
    bool was_last_complete;
};

// Takes the descriptor over. A failure shows in `state`.
void packet_reader_start(struct packet_reader *reader, int fd);
void packet_reader_open(struct packet_reader *reader, const char *path);
void packet_reader_close(struct packet_reader *reader);

// The next packet that is neither framing nor cutrace's own. It lasts until the next call.
bool packet_reader_next(struct packet_reader *reader, struct bytes *packet);

// The same, more quickly, for a caller that walks every packet anyway. It must refuse one that is
// malformed, or that has a field of the framing.
static inline bool packet_reader_next_unchecked(struct packet_reader *reader, struct bytes *packet)
{
    struct bytes rest = reader->rest;
    uint64_t length;
    if (reader->state != READ_GOING ||
        !proto_take_expected(&rest, TRACE_PACKET, WIRE_BYTES, &length) || length > rest.size) {
        // Through a copy, so that the caller's can stay in registers.
        struct bytes next = {0};
        bool has_next = packet_reader_next(reader, &next);
        *packet = next;
        return has_next;
    }
    reader->rest = (struct bytes){rest.data + length, rest.size - length};
    *packet = (struct bytes){rest.data, length};
    return true;
}

// These end the reading, and return false.
bool packet_reader_fail(struct packet_reader *reader, const char *format, ...) PRINTF_LIKE(2);
bool packet_reader_damaged(struct packet_reader *reader, const char *what);
