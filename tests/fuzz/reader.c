// libFuzzer's entry: reads any bytes as each of the reading verbs would.
#include "analysis/model/model.h"
#include "analysis/summary/digest.h"
#include "analysis/time/status.h"
#include "output/call_format.h"
#include "rewrite/cut.h"
#include "rewrite/shift.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void open_bytes(struct call_reader *reader, const uint8_t *data, size_t size)
{
    int fd = memfd_create("trace", 0);
    if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();
    *reader = (struct call_reader){0};
    packet_reader_start(&reader->events.packets, fd);
}

static void take_packet(void *shift, struct event_reader *reader, struct bytes packet,
                        const struct trace_event *event)
{
    shift_packet(shift, reader, packet, event);
}

static void rewrite(const uint8_t *data, size_t size)
{
    struct call_reader reader;
    struct rewriter rewriter = {fopen("/dev/null", "we"), .compression = COMPRESSION_NONE};
    struct cut cut = {&rewriter, NS_PER_MS, 3 * NS_PER_MS, .is_relative = true};
    open_bytes(&reader, data, size);
    cut_add_trace(&cut, &reader.events);
    cut_free(&cut);
    call_reader_close(&reader);

    struct shift shift = {&rewriter, .by_ns = -5};
    open_bytes(&reader, data, size);
    rewriter_copy(&rewriter, &reader.events, &(struct packet_filter){&shift, .take = take_packet});
    shift_free(&shift);
    call_reader_close(&reader);
    rewriter_finish(&rewriter);
    fclose(rewriter.file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct call_reader reader;
    struct reading reading = {.skips_lines = true};
    open_bytes(&reader, data, size);
    reading_add_trace(&reader, "fuzz", &reading);
    if (reader.events.packets.state == READ_GOING)
        abort();
    reading_finish(&reading);
    struct buffer digest = {0};
    digest_write(&reading.summary, &digest);
    summary_free(&reading.summary);
    if (digest_read(&reading.summary, (struct bytes){digest.data, digest.size}))
        abort();
    summary_sort(&reading.summary);
    summary_free(&reading.summary);
    buffer_free(&digest);
    call_reader_close(&reader);
    rewrite(data, size);

    struct leaks leaks = {.replay.view.wants_trends = true, .stacks.lines.is_off = true};
    open_bytes(&reader, data, size);
    leaks_add_trace(&leaks, &reader, "fuzz");
    leaks_finish(&leaks);
    leaks_free(&leaks);
    call_reader_close(&reader);

    struct status status = {0};
    open_bytes(&reader, data, size);
    status_read(&reader, "fuzz", &status);
    if (status.hang.processes.size)
        status_compare(&status, NULL);
    status_free(&status);
    call_reader_close(&reader);

    struct buffer line = {0};
    open_bytes(&reader, data, size);
    for (struct item item; call_reader_next(&reader, &item); line.size = 0) {
        if (item.kind == ITEM_LEDGER)
            continue;
        struct outcome outcome = item_outcome(&reader, &item);
        format_call_text(&line, &reader, &item, &outcome, 0);
        format_call_json(&line, &reader, &item, &outcome);
    }
    buffer_free(&line);
    call_reader_close(&reader);
    return 0;
}
