#include "rewrite/rewriter.h"

void proto_put_field(struct buffer *out, const struct proto_field *field)
{
    if (field->wire == WIRE_BYTES) {
        proto_put_bytes(out, field->number, field->bytes.data, field->bytes.size);
    } else if (field->wire == WIRE_FIXED32) {
        proto_append_varint(out, field->number << 3 | WIRE_FIXED32);
        buffer_append(out, &(uint32_t){(uint32_t)field->value}, sizeof(uint32_t));
    } else {
        proto_put(out, field->number, field->wire, field->value);
    }
}

static void store(struct rewriter *rewriter)
{
    struct buffer *output = &rewriter->writer.output;
    if (output->size)
        fwrite(output->data, 1, output->size, rewriter->file);
    output->size = 0;
}

void rewriter_put(struct rewriter *rewriter, struct bytes packet)
{
    struct packet_writer *writer = &rewriter->writer;
    // The id below a trace's first is kept for the notice.
    if (!rewriter->notice_id)
        rewriter->notice_id = (uint32_t)(proto_find(packet, PACKET_SEQUENCE_ID).value ?: 1) - 1;
    // A chunk must not pass the limit because of one large packet.
    if (writer->packets.size + packet.size > TRACE_MAX_CHUNK / 2)
        packet_writer_flush(writer);
    size_t start = packet_open(writer);
    buffer_append(&writer->packets, packet.data, packet.size);
    packet_close(writer, start);
    rewriter->expanded_bytes += packet.size;
    store(rewriter);
}

void rewriter_saw_time(struct rewriter *rewriter, uint64_t time_ns)
{
    if (!rewriter->has_notice && rewriter->notice_id)
        packet_writer_add_notice(&rewriter->writer, rewriter->notice_id, time_ns);
    rewriter->has_notice |= rewriter->notice_id != 0;
}

static void end_part(struct rewriter *rewriter, const struct packet_filter *filter, bool is_whole)
{
    if (!rewriter->headers_seen)
        return;
    if (filter->end)
        filter->end(filter->context);
    (is_whole ? packet_writer_complete : packet_writer_flush)(&rewriter->writer);
    store(rewriter);
}

static void follow_header(struct rewriter *rewriter, const struct packet_reader *packets,
                          const struct packet_filter *filter)
{
    if (packets->headers == rewriter->headers_seen)
        return;
    end_part(rewriter, filter, packets->was_last_complete);
    packet_writer_start(&rewriter->writer, rewriter->compression, (struct trace_identity){0});
    uint64_t unstored = packets->unstored_calls - rewriter->unstored_seen;
    if (!packet_writer_failed(&rewriter->writer))
        memcpy(rewriter->writer.output.data + HEADER_UNSTORED_OFFSET, &unstored, sizeof unstored);
    rewriter->headers_seen = packets->headers;
    rewriter->unstored_seen = packets->unstored_calls;
    rewriter->has_started = true;
}

void rewriter_copy(struct rewriter *rewriter, struct event_reader *reader,
                   const struct packet_filter *filter)
{
    const struct packet_reader *packets = &reader->packets;
    rewriter->headers_seen = rewriter->unstored_seen = 0;
    struct trace_event event;
    for (struct bytes packet;
         !ferror(rewriter->file) && event_reader_next_packet(reader, &packet, &event);) {
        follow_header(rewriter, packets, filter);
        filter->take(filter->context, reader, packet, &event);
    }
    follow_header(rewriter, packets, filter);
    end_part(rewriter, filter,
             packets->state == READ_COMPLETE ||
                 (packets->has_gap && packets->state == READ_CUT && packets->ends_complete));
}

bool rewriter_finish(struct rewriter *rewriter)
{
    bool has_failed = packet_writer_failed(&rewriter->writer);
    packet_writer_free(&rewriter->writer);
    return !has_failed;
}
