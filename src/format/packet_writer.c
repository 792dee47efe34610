#include "format/packet_writer.h"

// Perfetto wants chunks under 512 KB, and a chunk ends with the packet that passes this size.
#define CHUNK_TARGET (464 * KIB)

static void put_flag(struct buffer *out, uint32_t flag)
{
    size_t message = proto_open(out, PACKET_CUTRACE);
    proto_put_varint(out, flag, 1);
    proto_close(out, message);
}

void packet_writer_start(struct packet_writer *writer, enum compression compression,
                         struct trace_identity identity)
{
    writer->compression = compression;
    struct buffer *out = &writer->output;
    size_t packet = proto_open(out, TRACE_PACKET);
    size_t message = proto_open(out, PACKET_CUTRACE);
    proto_put_varint(out, CUTRACE_FORMAT, TRACE_FORMAT_VERSION);
    proto_put(out, CUTRACE_UNSTORED_CALLS, WIRE_FIXED64, 0);
    if (identity.run_id) {
        proto_put(out, CUTRACE_RUN_ID, WIRE_FIXED64, identity.run_id);
        proto_put_varint(out, CUTRACE_SEGMENT, identity.segment);
    }
    proto_close(out, message);
    proto_close(out, packet);
}

void packet_writer_add_notice(struct packet_writer *writer, uint32_t sequence_id, uint64_t time_ns)
{
    if (writer->compression != COMPRESSION_ZSTD)
        return;
    struct buffer *out = &writer->output;
    size_t packet = proto_open(out, TRACE_PACKET);
    proto_put_varint(out, PACKET_TIMESTAMP, time_ns);
    proto_put_varint(out, PACKET_SEQUENCE_ID, sequence_id);
    size_t event = proto_open(out, PACKET_TRACK_EVENT);
    proto_put_varint(out, EVENT_TYPE, EVENT_INSTANT);
    proto_put_text(out, EVENT_INLINE_NAME,
                   "This trace needs Perfetto v58, or run `cutrace convert`");
    proto_close(out, event);
    put_flag(out, CUTRACE_IS_NOTICE);
    proto_close(out, packet);
}

void packet_writer_free(struct packet_writer *writer)
{
    compressor_free(&writer->compressor);
    buffer_free(&writer->packets);
    buffer_free(&writer->output);
}

void packet_close(struct packet_writer *writer, size_t start)
{
    proto_close(&writer->packets, start);
    if (writer->packets.size >= CHUNK_TARGET)
        packet_writer_flush(writer);
}

void packet_writer_flush(struct packet_writer *writer)
{
    struct bytes chunk = {writer->packets.data, writer->packets.size};
    struct buffer *out = &writer->output;
    writer->packets.size = 0;
    if (chunk.size == 0 || packet_writer_failed(writer))
        return;
    if (writer->compression == COMPRESSION_NONE) {
        buffer_append(out, chunk.data, chunk.size);
        return;
    }
    bool is_zstd = writer->compression == COMPRESSION_ZSTD;
    size_t packet = proto_open(out, TRACE_PACKET);
    size_t field = proto_open(out, is_zstd ? PACKET_ZSTD_CHUNK : PACKET_DEFLATE_CHUNK);
    compress_chunk(&writer->compressor, writer->compression, chunk, out);
    proto_close(out, field);
    proto_close(out, packet);
}

void packet_writer_complete(struct packet_writer *writer)
{
    packet_writer_flush(writer);
    size_t packet = proto_open(&writer->output, TRACE_PACKET);
    put_flag(&writer->output, CUTRACE_IS_COMPLETE);
    proto_close(&writer->output, packet);
}
