#include "record/writer.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/message.h"
#include "encode/sweep.h"
#include "record/blocked.h"
#include "record/identity.h"
#include "record/own_thread.h"
#include "record/ring_file.h"
#include "record/session.h"
#include "record/thread_names.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLUSH_PERIOD_NS (500 * NS_PER_MS)
#define BUSY_NAP_NS (20 * NS_PER_MS)
#define IDLE_NAP_NS (200 * NS_PER_MS)
// How long the program waits for the disk: at its exit, and at any other time.
#define PATIENCE_NS (5 * NS_PER_SECOND)
#define SHORT_PATIENCE_NS (100 * NS_PER_MS)

enum phase {
    STOPPED,
    RUNNING,
    ASKED_TO_STOP,
    ENDING // Its thread has yet to be joined.
};

enum topic {
    ABOUT_RINGS,
    ABOUT_DISK,
    ABOUT_CAP,
    TOPICS
};

struct writer {
    struct sweep sweep;
    struct ring_header header; // Until the pool has it.
    pthread_t thread;
    pid_t pid;
    uint64_t stored_calls;
    struct {
        char text[MESSAGE_MAX];
        _Atomic bool is_taken, is_waiting;
    } troubles[TOPICS];

    _Atomic(struct pool *) pool;
    _Atomic uint32_t has_tried_pool;
    _Atomic uint32_t wakeups;
    _Atomic uint32_t requested; // Requests to complete the trace...
    _Atomic uint32_t answered;  // ...and how many of them are dealt with.
    _Atomic uint32_t abandoned; // The last one that nobody waits for any longer.
    _Atomic uint32_t progress;
    _Atomic enum phase phase;
    _Atomic bool is_failing, has_file;
    _Atomic uint64_t calls, folded, dropped, unrecorded;
};

static struct writer *writer;

#define COMPLAIN(topic, ...)                                                                       \
    do {                                                                                           \
        if (atomic_exchange(&writer->troubles[topic].is_taken, true))                              \
            break;                                                                                 \
        snprintf(writer->troubles[topic].text, MESSAGE_MAX, __VA_ARGS__);                          \
        atomic_store(&writer->troubles[topic].is_waiting, true);                                   \
        atomic_fetch_or(&session_wants_attention, ATTENTION_TO_TROUBLE);                           \
    } while (0)

static void complain_of_disk(const char *path, const char *cause, const char *remedy)
{
    bool can_recover = ring_file_exists() && atomic_load(&writer->has_file);
    COMPLAIN(ABOUT_DISK, "cannot write %.600s: %s: %s (the program runs on%s)", path, cause, remedy,
             can_recover ? "; `cutrace recover` can finish the trace later" : "");
}

static const char *remedy_for(int error)
{
    switch (error) {
    case ENOSPC:
    case EDQUOT:
        return "free some space, or point CUTRACE_OUTPUT at another disk";
    case EFBIG:
        return "raise the limit that `ulimit -f` shows";
    case ENOMEM:
        return "raise the limit that `ulimit -v` shows";
    case EMFILE:
        return "raise the limit that `ulimit -n` shows";
    default:
        return "point CUTRACE_OUTPUT at a folder that you can write to";
    }
}

// While commits fail the queues stay unread, so the calls that are lost are counted like any drop.
static void after_commit(void)
{
    struct sweep *sweep = &writer->sweep;
    const struct progress *progress = &sweep->encoder.progress;
    int error = sweep->error;
    if (sweep->file.is_created)
        atomic_store(&writer->has_file, true);
    if (!error) {
        writer->calls = writer->stored_calls = progress->calls;
        writer->folded = progress->folded_calls;
        writer->dropped = progress->dropped_calls;
        writer->unrecorded = progress->unrecorded_calls;
    }
    if (error || atomic_load(&writer->is_failing))
        output_file_overwrite(&sweep->file, HEADER_UNSTORED_OFFSET,
                              error ? sweep_count_calls(sweep) - writer->stored_calls : 0);
    if (error)
        complain_of_disk(sweep->file.path,
                         error == ESPIPE ? "it is a device, pipe or socket" : errno_text(error),
                         remedy_for(error));
    if (atomic_load(&sweep->encoder.pool->header.is_partly_private) && ring_file_exists()) {
        ring_file_remove();
        COMPLAIN(ABOUT_RINGS,
                 "the rings' folder is full, so a kill would lose the last second, and this "
                 "process cannot be watched: make room, or set CUTRACE_RINGS to another folder");
    }
    if (sweep->file.is_over_cap)
        COMPLAIN(ABOUT_CAP, "CUTRACE_MAX_SIZE is too small for two copies of the ledger and the "
                            "totals, so the files are larger: raise it");
    atomic_store(&writer->is_failing, error != 0);
    atomic_fetch_add(&writer->progress, 1);
}

static struct thread_name name_thread(const struct queue *queue, struct thread_name known)
{
    char path[64];
    struct thread_name name = {{0}};
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", queue->tid);
    if (!writer->sweep.file.has_own_table || !file_read_text(path, name.text, sizeof name.text))
        return thread_names_get(queue->tid, known);
    name.text[strcspn(name.text, "\n")] = '\0';
    return thread_names_get(queue->tid, name);
}

static struct pool *make_pool(void)
{
    struct ring_header *header = &writer->header;
    const char *folder = header->settings.rings[0] ? header->settings.rings : DEFAULT_RINGS;
    const char *problem = NULL;
    struct pool *shared =
        strcmp(folder, NO_RINGS) == 0 ? NULL : ring_file_create(folder, header->run_id, &problem);
    struct pool *pool = shared ?: pool_create();
    if (!pool)
        return NULL;
    if (!shared && problem)
        COMPLAIN(ABOUT_RINGS,
                 "cannot keep rings in %.600s (%s), so a kill would lose the last second, and this "
                 "process cannot be watched: set CUTRACE_RINGS to another folder, or to none",
                 folder, problem);
    madvise(pool, sizeof *pool, MADV_DONTDUMP);
    identity_from_files(header);
    memcpy(&pool->header, header, sizeof *header);
    if (shared)
        arena_start_mirror(pool->arena_mirror);
    atomic_store(&pool->header.magic, RING_MAGIC);

    struct sweep *sweep = &writer->sweep;
    sweep_init(sweep, pool);
    sweep->saves_checkpoints = shared != NULL;
    sweep->name_thread = name_thread;
    sweep->after_commit = after_commit;
    clock_scale_update(&sweep->encoder.clock, header->start);
    segment_start(&sweep->encoder);
    return pool;
}

static uint64_t nap_ns(bool was_busy)
{
    uint64_t nap = was_busy ? BUSY_NAP_NS : IDLE_NAP_NS;
    uint64_t edge_ns = window_next_edge_ns(&writer->pool->header.window), now_ns = clock_now_ns();
    return edge_ns > now_ns ? min_u64(nap, edge_ns - now_ns) : nap;
}

static void serve(void)
{
    struct sweep *sweep = &writer->sweep;
    for (uint64_t flush_due = 0;;) {
        uint32_t wakeups = atomic_load(&writer->wakeups);
        enum phase phase = atomic_load(&writer->phase);
        uint32_t requested = atomic_load(&writer->requested);
        bool should_complete = requested != atomic_load(&writer->answered);
        bool should_flush = should_complete || clock_now_ns() >= flush_due;

        bool was_busy = false;
        if (!sweep->error || (should_flush && sweep_commit(sweep)))
            was_busy = sweep_queues(sweep);
        if (!sweep->error && blocked_calls_report(&sweep->encoder))
            should_flush = true;
        if (should_flush) {
            if (!sweep->error)
                sweep_tallies(sweep, should_complete);
            if (!sweep->error)
                (should_complete ? sweep_complete : sweep_commit)(sweep);
            flush_due = clock_now_ns() + FLUSH_PERIOD_NS;
            atomic_store(&writer->answered, requested);
            futex_wake(&writer->answered);
        }
        if (phase == ASKED_TO_STOP && requested == atomic_load(&writer->requested)) {
            output_file_close(&sweep->file);
            if (atomic_compare_exchange_strong(&writer->phase, &phase, ENDING))
                return;
        }
        futex_wait(&writer->wakeups, wakeups, nap_ns(was_busy));
    }
}

static void *run(void *unused)
{
    prctl(PR_SET_NAME, "cutrace");
    bool has_own_table = output_file_leave_descriptor_table();
    if (!atomic_load(&writer->has_tried_pool)) {
        atomic_store(&writer->pool, make_pool());
        atomic_store(&writer->has_tried_pool, true);
        futex_wake(&writer->has_tried_pool);
    }
    writer->sweep.file.has_own_table = writer->sweep.encoder.stacks.may_open_files = has_own_table;
    if (atomic_load(&writer->pool))
        serve();
    return unused;
}

static int start_thread(void)
{
    atomic_store(&writer->phase, RUNNING);
    int error = own_thread_start(&writer->thread, run);
    if (error)
        atomic_store(&writer->phase, STOPPED);
    return error;
}

static bool is_answered(uint32_t request)
{
    return (int32_t)(atomic_load(&writer->answered) - request) >= 0;
}

// Gives up when the disk has taken this long, or the writer has done nothing for a long time. With
// CUTRACE_CALLS=all, a disk that is only slow is waited for.
static bool wait_for_answer(uint32_t request, uint64_t patience_ns)
{
    bool waits_for_slow_disk =
        writer->header.settings.calls == CALLS_ALL && patience_ns == PATIENCE_NS;
    uint64_t on_disk_ns = 0, idle_ns = 0;
    while (!is_answered(request)) {
        enum phase phase = atomic_load(&writer->phase);
        if (phase == STOPPED || phase == ENDING)
            return true;
        if ((on_disk_ns > patience_ns && !waits_for_slow_disk) || idle_ns > PATIENCE_NS)
            return false;
        uint32_t progress = atomic_load(&writer->progress),
                 answered = atomic_load(&writer->answered);
        uint64_t before = clock_now_ns();
        if (!is_answered(request))
            futex_wait(&writer->answered, answered, BUSY_NAP_NS);
        // Time for which the whole process was stopped must not count.
        uint64_t waited = min_u64(clock_now_ns() - before, 2 * BUSY_NAP_NS);
        on_disk_ns += atomic_load(&writer->sweep.file.is_waiting) ? waited : 0;
        idle_ns = progress == atomic_load(&writer->progress) ? idle_ns + waited : 0;
    }
    return true;
}

struct pool *writer_create(const struct ring_header *header, int *error)
{
    writer = memory_zeroed(sizeof *writer);
    *error = ENOMEM;
    if (!writer)
        return NULL;
    memcpy(&writer->header, header, sizeof *header);
    writer->pid = getpid();
    writer->requested = 1;
    if ((*error = start_thread()))
        return NULL;
    while (!atomic_load(&writer->has_tried_pool))
        futex_wait(&writer->has_tried_pool, false, IDLE_NAP_NS);
    *error = ENOMEM;
    // The program may drop its privileges or change its root as soon as this call returns.
    if (atomic_load(&writer->pool))
        wait_for_answer(1, SHORT_PATIENCE_NS);
    else
        pthread_join(writer->thread, NULL);
    return atomic_load(&writer->pool);
}

bool writer_start(void)
{
    enum phase phase = ASKED_TO_STOP;
    if (atomic_compare_exchange_strong(&writer->phase, &phase, RUNNING) || phase == RUNNING)
        return true;
    if (phase == ENDING)
        pthread_join(writer->thread, NULL);
    return start_thread() == 0;
}

static uint32_t request_completion(void)
{
    uint32_t request = atomic_fetch_add(&writer->requested, 1) + 1;
    writer_wake();
    return request;
}

// If the writer were the last thread to end, the exit handlers would run on it, with none of the
// program's descriptors. That cannot happen while the main thread is alive, whose end takes this
// link away.
static bool may_be_last_thread(void)
{
    char link[8];
    return syscall(SYS_gettid) == writer->pid || readlink("/proc/self/exe", link, sizeof link) < 0;
}

void writer_stop(void)
{
    bool must_wait = may_be_last_thread();
    bool is_behind = !is_answered(atomic_load(&writer->requested));
    uint32_t request = request_completion();
    bool is_done = (must_wait || !is_behind) &&
                   wait_for_answer(request, must_wait ? PATIENCE_NS : SHORT_PATIENCE_NS);
    atomic_store(&writer->phase, ASKED_TO_STOP);
    writer_wake();
    if (is_done && (must_wait || !atomic_load(&writer->sweep.file.is_waiting))) {
        pthread_join(writer->thread, NULL);
        atomic_store(&writer->phase, STOPPED);
    } else if (must_wait) {
        atomic_store(&writer->abandoned, request);
    }
}

void writer_forget(void)
{
    if (writer && !writer->sweep.file.has_own_table && writer->pool)
        output_file_close(&writer->sweep.file);
    writer = NULL;
    ring_file_forget();
}

void writer_wake(void)
{
    atomic_fetch_add(&writer->wakeups, 1);
    futex_wake(&writer->wakeups);
}

bool writer_is_draining(void)
{
    return !atomic_load(&writer->is_failing) && writer->pid == getpid();
}

// One stall is waited out only once.
bool writer_complete(void)
{
    bool is_stalled = !is_answered(atomic_load(&writer->abandoned));
    uint32_t request = request_completion();
    if (!is_stalled && wait_for_answer(request, PATIENCE_NS))
        return !atomic_load(&writer->is_failing);
    atomic_store(&writer->abandoned, request);
    complain_of_disk(writer->header.path, "the disk is too slow, or does not answer",
                     "point CUTRACE_OUTPUT at a local disk");
    return false;
}

const char *writer_take_trouble(void)
{
    for (size_t topic = 0; writer && topic < TOPICS; topic++)
        if (atomic_exchange(&writer->troubles[topic].is_waiting, false))
            return writer->troubles[topic].text;
    return NULL;
}

struct writer_summary writer_summary(void)
{
    // A file that the disk has yet to create may still get its calls.
    bool has_file = writer->has_file || atomic_load(&writer->sweep.file.is_waiting);
    return (struct writer_summary){writer->sweep.file.path, has_file,        writer->calls,
                                   writer->folded,          writer->dropped, writer->unrecorded};
}
