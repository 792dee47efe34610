// libFuzzer's entry: reads any ring as a dead process's. The child that encodes a ring may crash,
// by design. Its parent may neither crash nor hang, every failure must come with a message, and
// the ring and what the trace already held must stay as they were.
//
// An input is a byte that chooses what to do, and then pieces of the ring and of its trace.
// seeds.py packs real ones so.
#include "encode/checkpoint.h"
#include "reader/ring/ring_stream.h"
#include "support/diagnostic.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RING RING_PREFIX "0" RING_EXTENSION
#define TRACE "trace.pftrace"
#define OF_TRACE (UINT32_C(1) << 31)
#define MOST_TRACE_BYTES MIB

struct __attribute__((packed)) piece {
    uint32_t offset;
    uint16_t size; // Its bytes follow.
};

// Declaring the linker's own names would clash with the compiler's use of them.
__asm__(".set first_counter, __start___sancov_cntrs\n.set end_of_counters, __stop___sancov_cntrs");
extern uint8_t first_counter[], end_of_counters[];

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers' names.
void __asan_on_error(void);
void __ubsan_on_report(void);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static pid_t parent;
static char folder[] = "/dev/shm/cutrace-fuzz-XXXXXX";
static struct {
    unsigned messages;
    uint8_t coverage[];
} * shared;

#define COUNTERS ((size_t)(end_of_counters - first_counter))
#define UNWATCHED __attribute__((no_sanitize("address", "undefined", "coverage")))

// The fuzzer is guided by what the child did, too.
UNWATCHED static void add_coverage(uint8_t *to, const uint8_t *from)
{
    for (size_t i = 0; i < COUNTERS; i++)
        to[i] |= from[i];
}

void _exit(int status)
{
    if (shared && getpid() != parent)
        add_coverage(shared->coverage, first_counter);
    for (;;)
        syscall(SYS_exit_group, status);
}

// A child ends as it would at a wild pointer, with no report.
void __asan_on_error(void)
{
    if (!shared || getpid() == parent)
        return;
    add_coverage(shared->coverage, first_counter);
    signal(SIGABRT, SIG_DFL);
    abort();
}

void __ubsan_on_report(void)
{
    __asan_on_error();
}
// NOLINTEND(bugprone-reserved-identifier)

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "It is not true that %s.\n", what);
    abort();
}

static void count_message(const char *text)
{
    shared->messages += text[0] != '\0';
}

static void remove_entry(int at, const char *name, void *context)
{
    (void)context;
    unlinkat(at, name, 0);
}

static void remove_folder(void)
{
    folder_visit(folder, remove_entry, NULL);
    rmdir(folder);
}

static void silence_child(void)
{
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    parent = getpid();
    shared = mmap(NULL, sizeof *shared + COUNTERS, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED && mkdtemp(folder), "there is shared memory");
    atexit(remove_folder);
    pthread_atfork(NULL, NULL, silence_child);
    diagnostic_sink.line = count_message;
    return 0;
}

static void put(int fd, const void *bytes, size_t size, size_t offset)
{
    require(pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size, "the files can be written");
}

static void unpack(struct bytes input, int ring, int trace)
{
    for (struct piece piece; input.size >= sizeof piece;) {
        memcpy(&piece, input.data, sizeof piece);
        const uint8_t *bytes = input.data + sizeof piece;
        size_t size = min_u64(piece.size, input.size - sizeof piece);
        if (piece.offset & OF_TRACE)
            put(trace, bytes, size, piece.offset % MOST_TRACE_BYTES);
        else
            put(ring, bytes, size, piece.offset % sizeof(struct pool));
        input = (struct bytes){bytes + size, input.size - sizeof piece - size};
    }
}

// No input may name a file outside the folder.
static void set_paths(int ring, const char *trace)
{
    const size_t places[] = {
        offsetof(struct pool, header.path), offsetof(struct pool, header.first_file),
        offsetof(struct pool, checkpoints[0]) + offsetof(struct checkpoint, path),
        offsetof(struct pool, checkpoints[1]) + offsetof(struct checkpoint, path)};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        put(ring, trace, strlen(trace) + 1, places[i]);
    put(ring, "", 1, offsetof(struct pool, header.settings.manifest));
}

static bool read_as_stream(const struct ring *ring, enum stream_content content)
{
    static char bytes[64 * KIB];
    struct ring_stream stream = ring_stream_open(ring, content, ring->trace);
    while (TEMP_FAILURE_RETRY(read(stream.fd, bytes, sizeof bytes)) > 0)
        continue;
    close(stream.fd);
    return ring_stream_end(stream);
}

static bool finish(const struct ring *ring, int trace)
{
    // The header's count of unstored calls is meant to change.
    const off_t start = HEADER_UNSTORED_OFFSET + sizeof(uint64_t);
    static char before[2 * MOST_TRACE_BYTES], after[2 * MOST_TRACE_BYTES];
    size_t size = ring->trace_size - min_u64(ring->trace_size, (uint64_t)start);
    require(pread(trace, before, size, start) == (ssize_t)size, "the checkpoint is in the trace");
    bool is_done = ring_finish_in_place(ring, ring->trace_size ? ring->trace : NULL);
    require(pread(trace, after, size, start) == (ssize_t)size && memcmp(before, after, size) == 0,
            "the trace keeps what it held");
    return is_done;
}

static void use(const struct ring *ring, unsigned choice, int trace)
{
    bool continues = ring_continues(ring, ring->trace), is_done;
    choice %= STREAM_STATUS + 2;
    if (choice > STREAM_STATUS && (continues || !ring->trace_size))
        is_done = finish(ring, trace);
    else
        is_done =
            read_as_stream(ring, continues || choice == STREAM_STATUS ? choice : STREAM_ALONE);
    require(is_done || shared->messages, "a failure comes with a message");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    char ring_path[PATH_MAX], trace_path[PATH_MAX];
    snprintf(ring_path, sizeof ring_path, "%s/" RING, folder);
    snprintf(trace_path, sizeof trace_path, "%s/" TRACE, folder);
    folder_visit(folder, remove_entry, NULL);
    int ring_file = open(ring_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600),
        trace = open(trace_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    unpack((struct bytes){data + 1, size - 1}, ring_file, trace);
    set_paths(ring_file, trace_path);
    require(ftruncate(ring_file, sizeof(struct pool)) == 0, "the files can be written");
    struct stat before, after;
    fstat(ring_file, &before);
    memset(shared, 0, sizeof *shared + COUNTERS);

    static struct ring ring;
    require(ring_read(&ring, ring_path), "a dead process's ring is never passed over");
    require((ring.state == RING_FOREIGN) == (ring.problem[0] != '\0'), "a refusal has its reason");
    if (ring.state == RING_DEAD)
        use(&ring, data[0], trace);
    require(stat(ring_path, &after) == 0 && file_modified_ns(&after) == file_modified_ns(&before),
            "the ring is left as it was");
    add_coverage(first_counter, shared->coverage);
    free(ring.path);
    close(ring_file);
    close(trace);
    return 0;
}
