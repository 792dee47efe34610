// Gathers packets into compressed chunks. Owned by one thread, which moves `output` to a file.
// packet_reader.h is its counterpart.
#pragma once

#include "format/compress.h"
#include "format/schema.h"

// The header's count of unstored calls has a fixed place and width, so that it can be
// overwritten when the disk has no room for anything new.
enum {
    HEADER_UNSTORED_OFFSET = 9
};

struct packet_writer {
    enum compression compression;
    struct compressor compressor;
    struct buffer packets; // The open chunk. A packet's fields are appended here.
    struct buffer output;
};

// Puts a header in `output`. The writer must be all zeros, or have ended its chunk.
void packet_writer_start(struct packet_writer *writer, enum compression compression,
                         struct trace_identity identity);
// Perfetto before v58 skips zstd chunks without a word, and would show an empty trace. For zstd,
// this adds an uncompressed event that says so, on a sequence that nothing else may use.
void packet_writer_add_notice(struct packet_writer *writer, uint32_t sequence_id, uint64_t time_ns);
void packet_writer_free(struct packet_writer *writer);

static inline size_t packet_open(struct packet_writer *writer)
{
    return proto_open(&writer->packets, TRACE_PACKET);
}

void packet_close(struct packet_writer *writer, size_t start);
// A packet whose last field is a message, which may itself hold just one message.
struct nested_packet {
    struct buffer *out;
    size_t start, message, inner;
};

static inline struct nested_packet ledger_packet_open(struct packet_writer *writer, uint32_t field)
{
    struct nested_packet packet = {&writer->packets, .start = packet_open(writer)};
    packet.message = proto_open(packet.out, PACKET_LEDGER);
    packet.inner = proto_open(packet.out, field);
    return packet;
}

static inline void nested_packet_close(struct packet_writer *writer, struct nested_packet packet)
{
    if (packet.inner)
        proto_close(packet.out, packet.inner);
    proto_close(packet.out, packet.message);
    packet_close(writer, packet.start);
}

// Ends the open chunk, so that every packet so far is in `output`.
void packet_writer_flush(struct packet_writer *writer);
// Flushes, and marks the trace as whole up to here. More packets may still follow.
void packet_writer_complete(struct packet_writer *writer);

static inline bool packet_writer_failed(const struct packet_writer *writer)
{
    return writer->packets.failed || writer->output.failed;
}
