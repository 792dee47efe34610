// libFuzzer's entry: reads any bytes as `report`, `leaks`, `hang`, `top` and `dump` would.
#include "analyze/status.h"
#include "analyze/summary.h"
#include "cli/call_format.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct call_reader reader;
    struct summary summary = {0};
    open_bytes(&reader, data, size);
    summary_add_trace(&summary, &reader, "fuzz");
    if (reader.events.packets.state == READ_GOING)
        abort();
    summary_sort(&summary);
    summary_free(&summary);
    call_reader_close(&reader);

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
