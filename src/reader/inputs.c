#include "reader/inputs.h"

#include "base/units.h"
#include "encode/output_file.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool inputs_are_printed_at_once, inputs_are_read_again;

struct visit {
    trace_visitor *function;
    void *context;
    struct run_position position;
    bool has_failed;
};

static struct open_input open_stream(struct packet_reader *reader, const struct ring *ring,
                                     enum stream_content content, const char *path)
{
    struct open_input input = {ring_stream_open(ring, content, path), ring->state};
    if (input.stream.fd >= 0)
        packet_reader_start(reader, input.stream.fd);
    else
        packet_reader_fail(reader, "was not read");
    return input;
}

struct open_input inputs_open(struct packet_reader *reader, const char *path)
{
    static struct ring ring;
    struct open_input input = {0};
    uint64_t run_id = strcmp(path, "-") == 0 ? 0 : trace_identify(path).run_id;
    bool has_ring = run_id && ring_of_run(&ring, run_id, path);
    if (has_ring && ring_continues(&ring, path))
        input = open_stream(reader, &ring, STREAM_TRACE, path);
    else if (strcmp(path, "-") == 0)
        packet_reader_start(reader, dup(STDIN_FILENO));
    else
        packet_reader_open(reader, path);
    if (has_ring)
        free(ring.path);
    reader->tell_progress = diagnostic_sink.has_read;
    return input;
}

bool inputs_close(struct packet_reader *reader, struct open_input input, const char *path)
{
    packet_reader_close(reader);
    bool is_ring_read = input.stream.child && ring_stream_end(input.stream);
    if (inputs_are_read_again)
        return reader->state != READ_FAILED;
    if (reader->state == READ_FAILED)
        diagnostic("%s %s", path, reader->problem);
    else if (reader->unstored_calls)
        diagnostic("%s is cut short: it could not be written, and lacks the last %s calls", path,
                   format_count(reader->unstored_calls).text);
    else if (reader->state == READ_CUT)
        diagnostic("%s is cut short (its process was killed or still runs, or the copy is "
                   "partial): read up to the cut",
                   path);
    else if (is_ring_read && input.state == RING_DEAD)
        diagnostic("%s was read with the ring that its process left: `cutrace recover` stores that",
                   path);
    if (reader->mixes_compressions)
        diagnostic(
            "%s mixes zstd and deflate, which Perfetto refuses: `cutrace convert` makes a copy "
            "with one",
            path);
    return reader->state != READ_FAILED;
}

static void visit_open(struct visit *visit, struct item_reader *reader, struct open_input input,
                       const char *path)
{
    reader->position = visit->position;
    if (reader->events.packets.state == READ_GOING)
        visit->function(reader, path, visit->context);
    visit->position = reader->position;
    if (reader->skips_segments)
        diagnostic("%s follows a gap in its run's segments, whose calls are not counted", path);
    visit->has_failed |= !inputs_close(&reader->events.packets, input, path);
    item_reader_close(reader);
}

static void visit_file(struct visit *visit, const char *path)
{
    struct item_reader reader = {0};
    visit_open(visit, &reader, inputs_open(&reader.events.packets, path), path);
}

static bool is_empty_segment(const char *path)
{
    char before[PATH_MAX];
    struct stat status;
    return segment_number(path) > 1 && (stat(path, &status) != 0 || !status.st_size) &&
           segment_path(path, segment_number(path) - 1, before) && trace_identify(before).run_id;
}

// A running process removes old segments, and one that dies may leave the start of a new one, which
// only repeats its ring.
static bool is_passed_over(const struct input *input)
{
    static struct ring ring;
    if (!input->identity.run_id)
        return is_empty_segment(input->path);
    if (access(input->path, F_OK) != 0)
        return true;
    if (input->identity.segment < 2 || !ring_of_run(&ring, input->identity.run_id, input->path))
        return false;
    free(ring.path);
    return ring.state == RING_DEAD && input->identity.segment > ring.segment;
}

int inputs_visit_listed(const struct input *inputs, size_t count, trace_visitor *function,
                        void *context)
{
    struct visit visit = {function, .context = context};
    for (size_t i = 0; i < count; i++)
        if (!is_passed_over(&inputs[i]))
            visit_file(&visit, inputs[i].path);
    return visit.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int inputs_visit(char **paths, int count, trace_visitor *function, void *context)
{
    struct buffer inputs = {0};
    int status = inputs_list(paths, count, &inputs) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!inputs_are_printed_at_once || !isatty(STDOUT_FILENO))
        inputs_start_progress(&inputs, 1);
    status |= inputs_visit_listed(BUFFER_ITEMS(&inputs, struct input),
                                  BUFFER_COUNT(&inputs, struct input), function, context);
    inputs_free(&inputs);
    return status;
}

int inputs_visit_process(const struct ring *ring, trace_visitor *function, void *context)
{
    struct visit visit = {function, .context = context};
    struct item_reader reader = {0};
    bool has_trace = ring_continues(ring, ring->trace);
    visit_open(&visit, &reader,
               open_stream(&reader.events.packets, ring, has_trace ? STREAM_RECENT : STREAM_ALONE,
                           ring->trace),
               has_trace ? ring->trace : ring->path);
    return visit.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool inputs_visit_status(const struct ring *ring, trace_visitor *function, void *context)
{
    struct item_reader reader = {0};
    struct open_input input = open_stream(&reader.events.packets, ring, STREAM_STATUS, NULL);
    function(&reader, ring->trace, context);
    bool is_read = reader.events.packets.state == READ_COMPLETE;
    item_reader_close(&reader);
    return ring_stream_end(input.stream) && is_read;
}

// It closes `from`.
static int append_all(int from, FILE *to)
{
    static char bytes[256 * KIB];
    ssize_t length = 0;
    while ((length = read(from, bytes, sizeof bytes)) > 0 &&
           fwrite(bytes, (size_t)length, 1, to) == 1)
        continue;
    int error = length ? errno : 0;
    close(from);
    return error;
}

bool inputs_copy_ring(const struct ring *ring, const char *trace, const char *output)
{
    FILE *file = fopen(output, "wbxe");
    if (!file) {
        diagnostic("cannot create %s: %s", output,
                   errno == EEXIST ? "it exists; remove it, or choose another name"
                                   : strerror(errno));
        return false;
    }
    bool has_trace = trace && ring_continues(ring, trace);
    struct ring_stream stream =
        ring_stream_open(ring, has_trace ? STREAM_RUN : STREAM_ALONE, trace);
    int error = append_all(stream.fd, file);
    uint64_t size = (uint64_t)ftello(file);
    if (fclose(file) != 0 && !error)
        error = errno;
    bool is_whole = ring_stream_end(stream) && !error;
    if (is_whole)
        diagnostic("wrote %s (%s)", output, format_bytes(size).text);
    else
        diagnostic("cannot write %s: %s", output,
                   error ? strerror(error) : "its ring is gone or damaged");
    if (!is_whole)
        unlink(output);
    return is_whole;
}

bool inputs_explain_state(const char *path)
{
    struct packet_reader reader;
    packet_reader_open(&reader, path);
    for (struct bytes packet; packet_reader_next(&reader, &packet);)
        continue;
    packet_reader_close(&reader);
    if (reader.state == READ_CUT)
        diagnostic("%s is cut short, and has no ring in %s: run this on its machine, as its user, "
                   "with its CUTRACE_RINGS. It can still be read up to the cut",
                   path, rings_folder());
    else if (reader.state == READ_FAILED)
        diagnostic("%s %s", path, reader.problem);
    return reader.state == READ_COMPLETE;
}
