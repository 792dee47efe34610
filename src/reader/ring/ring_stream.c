#include "reader/ring/ring_stream.h"

#include "encode/checkpoint.h"
#include "reader/ring/ring_copy.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    // The header's count of unstored calls, then a tag, and then the run's id.
    HEADER_RUN_ID_OFFSET = HEADER_UNSTORED_OFFSET + 9,
    HEADER_SIZE = HEADER_RUN_ID_OFFSET + 10,
    HEADER_MAX = 128,
    MAX_SEGMENTS = 64,
    // Of a child's own processor time. The fullest ring takes about one.
    PATIENCE_SECONDS = 20
};

#define UNREADABLE "%s cannot be read: it is gone or damaged, or memory ran out"

static struct trace_identity identity_in(struct bytes *packets)
{
    struct proto_field packet = {0};
    struct bytes own = proto_next(packets, &packet) ? proto_find(packet.bytes, PACKET_CUTRACE).bytes
                                                    : (struct bytes){0};
    return (struct trace_identity){proto_find(own, CUTRACE_RUN_ID).value,
                                   proto_find(own, CUTRACE_SEGMENT).value};
}

static size_t read_part(const char *path, void *into, size_t size, uint64_t offset)
{
    struct stat status;
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = fd >= 0 ? pread(fd, into, size, (off_t)offset) : 0;
    if (fd >= 0)
        close(fd);
    return length > 0 ? (size_t)length : 0;
}

struct trace_identity trace_identify(const char *path)
{
    uint8_t header[HEADER_MAX];
    return identity_in(&(struct bytes){header, read_part(path, header, sizeof header, 0)});
}

// What lies past the checkpoint is cut off. So it must begin with a packet, which a size that was
// written over would not, and must not be another trace that was joined on.
static bool may_cut_at(const char *path, uint64_t offset)
{
    const size_t most = 16 * MIB;
    uint8_t *rest = must_have(malloc(most));
    struct bytes packets = {rest, read_part(path, rest, most, offset)};
    bool may_cut =
        !packets.size || (packets.size < most && rest[0] == (TRACE_PACKET << 3 | WIRE_BYTES));
    for (struct proto_field packet; may_cut && proto_next(&packets, &packet);)
        may_cut = !proto_find(proto_find(packet.bytes, PACKET_CUTRACE).bytes, CUTRACE_FORMAT).value;
    free(rest);
    return may_cut;
}

bool ring_continues(const struct ring *ring, const char *trace)
{
    struct trace_identity identity = trace_identify(trace);
    struct stat status;
    return (ring->state == RING_LIVE || ring->state == RING_DEAD) && ring->trace_size &&
           identity.run_id == ring->header.run_id && identity.segment == ring->segment &&
           stat(trace, &status) == 0 && (uint64_t)status.st_size >= ring->trace_size &&
           may_cut_at(trace, ring->trace_size);
}

// The copy has all its calls, and must not be taken for the file that the ring goes on from.
static bool copy_file(int from, int to, uint64_t size)
{
    static char bytes[256 * KIB];
    for (uint64_t done = 0; done < size;) {
        ssize_t length = read(from, bytes, min_u64(sizeof bytes, size - done));
        if (done == 0 && length >= HEADER_RUN_ID_OFFSET + (ssize_t)sizeof(uint64_t)) {
            memset(bytes + HEADER_UNSTORED_OFFSET, 0, sizeof(uint64_t));
            memset(bytes + HEADER_RUN_ID_OFFSET, 0, sizeof(uint64_t));
        }
        if (length <= 0)
            return length == 0 && size == UINT64_MAX;
        for (ssize_t at = 0, written; at < length; at += written)
            if ((written = write(to, bytes + at, (size_t)(length - at))) <= 0)
                return false;
        done += (uint64_t)length;
    }
    return true;
}

static bool drain(struct sweep *sweep)
{
    sweep_queues(sweep);
    if (!sweep->error)
        sweep_tallies(sweep, true);
    return !sweep->error && sweep_commit(sweep);
}

static bool drain_and_end(struct sweep *sweep, bool is_live)
{
    if (!drain(sweep))
        return false;

    segment_end(&sweep->encoder, is_live ? ENDING_RUNNING : ENDING_RECOVERED);
    return sweep_commit_in_place(sweep);
}

static const struct checkpoint *checkpoint_of(const struct sweep *sweep)
{
    return checkpoint_at(sweep->encoder.pool, sweep->encoder.pool->header.generation);
}

// Newest first, and all before any is read, since a running process removes the oldest.
static size_t open_segments(const struct ring *ring, const struct sweep *sweep, const char *trace,
                            size_t most, int files[MAX_SEGMENTS])
{
    char path[PATH_MAX];
    size_t count = 0;
    for (uint32_t segment = sweep->encoder.progress.segment; segment && count < most; segment--) {
        const char *name = segment == ring->segment ? trace : path;
        if ((name == path && !segment_path(trace, segment, path)) ||
            trace_identify(name).run_id != ring->header.run_id ||
            (files[count] = open(name, O_RDONLY | O_CLOEXEC)) < 0)
            break;
        count++;
    }
    return count;
}

static bool skip_to_now(struct sweep *sweep)
{
    sweep->encoder.pool->header.schedule = (struct schedule){.starts_off = true};
    sweep->file.fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (!sweep->encoder.progress.segment)
        segment_start(&sweep->encoder);
    return drain(sweep);
}

static bool write_stream(const struct ring *ring, enum stream_content content, const char *trace,
                         int fd)
{
    bool is_live = ring->state == RING_LIVE;
    int files[MAX_SEGMENTS] = {content < STREAM_ALONE ? open(trace, O_RDONLY | O_CLOEXEC) : -1};
    struct sweep *sweep = ring_copy(ring->path, is_live);
    // A live process may have ended, or moved on to another segment, since its ring was found.
    if (files[0] >= 0 &&
        (!sweep || (content == STREAM_TRACE && sweep->encoder.progress.segment != ring->segment)))
        return copy_file(files[0], fd, UINT64_MAX) && (sweep || is_live);
    if (!sweep)
        return false;
    size_t count = content == STREAM_TRACE;
    if (content == STREAM_RECENT || content == STREAM_RUN)
        count = open_segments(ring, sweep, trace, content == STREAM_RUN ? MAX_SEGMENTS : 2, files);
    sweep->file.is_stream = true;
    sweep->file.cap = 0;
    if (content == STREAM_STATUS && !skip_to_now(sweep))
        return false;
    sweep->file.fd = fd;
    for (size_t age = count; age-- > 0;)
        if (!copy_file(files[age], fd, age ? UINT64_MAX : checkpoint_of(sweep)->file_size))
            return false;
    sweep->encoder.is_anonymous = true;
    if (count)
        encode_memory_totals(&sweep->encoder, true);
    else
        segment_start(&sweep->encoder);
    if (content == STREAM_STATUS)
        encode_memory_trends(&sweep->encoder);
    return drain_and_end(sweep, is_live);
}

static pid_t fork_worker(void)
{
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child < 0)
        diagnostic("cannot start a process: %s", strerror(errno));
    if (child != 0)
        return child;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGXFSZ, SIG_IGN);
    // Damage that no check foresaw may send the encoder round in a circle.
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGVTALRM);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    signal(SIGVTALRM, SIG_DFL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = PATIENCE_SECONDS}, NULL);
    return 0;
}

static bool wait_for_worker(pid_t child, const char *ring_path)
{
    int status = 0;
    if (child <= 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child)
        return false;
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
        number == SIGABRT || number == SIGVTALRM)
        diagnostic("%s is damaged, perhaps by its own process: remove it, and its trace can be "
                   "read without the last calls",
                   ring_path);
    else if (number && number != SIGPIPE)
        diagnostic("the reader of %s was stopped: %s", ring_path, strsignal(number));
    return status == 0;
}

struct ring_stream ring_stream_open(const struct ring *ring, enum stream_content content,
                                    const char *trace)
{
    struct ring_stream stream = {-1, -1, must_format("%s", ring->path)};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        diagnostic("cannot make a pipe: %s", strerror(errno));
        return stream;
    }
    stream.child = fork_worker();
    close(ends[stream.child == 0 ? 0 : 1]);
    if (stream.child == 0) {
        bool is_written = write_stream(ring, content, trace, ends[1]);
        // A live process may just have ended, and the parent may have read all that it wants.
        if (!is_written && ring->state != RING_LIVE && errno != EPIPE)
            diagnostic(UNREADABLE, ring->path);
        _exit(is_written ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (stream.child < 0)
        close(ends[0]);
    else
        stream.fd = ends[0];
    return stream;
}

bool ring_stream_end(struct ring_stream stream)
{
    bool is_done = wait_for_worker(stream.child, stream.ring_path);
    free(stream.ring_path);
    return is_done;
}

// A file that was made but never got a checkpoint holds nothing that the ring does not.
static void remove_false_start(const struct ring_header *header)
{
    struct stat status;
    if (lstat(header->first_file, &status) == 0 && S_ISREG(status.st_mode) &&
        (status.st_size < HEADER_SIZE ||
         trace_identify(header->first_file).run_id == header->run_id))
        unlink(header->first_file);
}

static bool write_in_place(const struct ring *ring, const char *trace)
{
    struct sweep *sweep = ring_copy(ring->path, false);
    if (!sweep) {
        diagnostic(UNREADABLE, ring->path);
        return false;
    }
    struct output_file *file = &sweep->file;
    if (trace) {
        sweep->error =
            output_file_resume(file, trace, ring->trace_size, ring->segment, ring->oldest_segment);
        if (!sweep->error)
            output_file_overwrite(file, HEADER_UNSTORED_OFFSET, 0);
        encode_memory_totals(&sweep->encoder, true);
    } else {
        remove_false_start(&ring->header);
        segment_start(&sweep->encoder);
    }
    if (sweep->error || !drain_and_end(sweep, false)) {
        diagnostic("cannot write %s: %s; its ring is kept", file->path, strerror(sweep->error));
        return false;
    }

    return true;
}

bool ring_finish_in_place(const struct ring *ring, const char *trace)
{
    pid_t child = fork_worker();
    if (child == 0)
        _exit(write_in_place(ring, trace) ? EXIT_SUCCESS : EXIT_FAILURE);
    return wait_for_worker(child, ring->path);
}
