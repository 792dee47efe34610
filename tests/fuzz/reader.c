// libFuzzer's entry: reads any bytes as each of the reading verbs would.
#include "analysis/summary/digest.h"
#include "analysis/summary/status.h"
#include "analysis/summary/summarizer.h"
#include "analysis/time/flame.h"
#include "output/call_format.h"
#include "rewrite/cut.h"
#include "rewrite/shift.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void open_bytes(struct item_reader *reader, const uint8_t *data, size_t size)
{
    int fd = memfd_create("trace", 0);
    if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();
    *reader = (struct item_reader){0};
    packet_reader_start(&reader->events.packets, fd);
}

static void take_packet(void *shift, struct event_reader *reader, struct bytes packet,
                        const struct trace_event *event)
{
    shift_packet(shift, reader, packet, event);
}

static void rewrite(const uint8_t *data, size_t size)
{
    struct item_reader reader;
    struct rewriter rewriter = {fopen("/dev/null", "we"), .compression = COMPRESSION_NONE};
    struct cut cut = {&rewriter, NS_PER_MS, 3 * NS_PER_MS, .is_relative = true};
    open_bytes(&reader, data, size);
    cut_add_trace(&cut, &reader.events);
    cut_free(&cut);
    item_reader_close(&reader);

    struct shift shift = {&rewriter, .by_ns = -5};
    open_bytes(&reader, data, size);
    rewriter_copy(&rewriter, &reader.events, &(struct packet_filter){&shift, .take = take_packet});
    shift_free(&shift);
    item_reader_close(&reader);
    rewriter_finish(&rewriter);
    fclose(rewriter.file);
}

static bool format_item(void *line, const struct model *model, const struct item *item,
                        const struct decoded *decoded)
{
    (void)model, (void)decoded;
    if (item->kind == ITEM_LEDGER || item->kind == ITEM_MEANS)
        return true;
    struct attributes attributes = item_attributes(item);
    ((struct buffer *)line)->size = 0;
    format_call_text(line, item, &attributes, 0);
    format_call_json(line, item, &attributes);
    return true;
}

static void read_with(struct analysis *analysis, const struct bytes *input)
{
    struct item_reader reader;
    analysis->stacks.lines.is_off = true;
    open_bytes(&reader, input->data, input->size);
    analysis_add_trace(&reader, "fuzz", analysis);
    if (reader.events.packets.state == READ_GOING)
        abort();
    analysis_finish(analysis);
    item_reader_close(&reader);
}

static void summarise(const struct bytes *input)
{
    struct analysis analysis = {0};
    struct summarizer summarizer = {0};
    struct buffer line = {0}, digest = {0};
    summarizer_add_passes(&summarizer, &analysis);
    analysis_add_pass(&analysis, (struct pass){&line, READS_ITEMS, true, .item = format_item});
    read_with(&analysis, input);
    digest_write(&summarizer.summary, &digest);
    summary_free(&summarizer.summary);
    if (digest_read(&summarizer.summary, (struct bytes){digest.data, digest.size}))
        abort();
    summary_join_numbered(&summarizer.summary);
    summary_sort(&summarizer.summary);
    summary_free(&summarizer.summary);
    buffer_free(&digest);
    buffer_free(&line);
    analysis_free(&analysis);
}

static void use(void *context)
{
    const struct bytes *input = context;
    summarise(input);
    rewrite(input->data, input->size);

    struct analysis analysis = {0};
    struct flame flame = {0};
    flame_add_passes(&flame, &analysis);
    read_with(&analysis, input);
    flame_free(&flame);
    analysis_free(&analysis);

    struct item_reader reader;
    struct status status = {0};
    open_bytes(&reader, input->data, input->size);
    status_read(&reader, "fuzz", &status);
    if (status.hang.processes.size)
        status_compare(&status, NULL);
    status_free(&status);
    item_reader_close(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!heap_guard(use, &(struct bytes){data, size}))
        abort();
    return 0;
}
