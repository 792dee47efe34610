#include "preload/writer/writer.h"

#include "base/memory.h"
#include "base/os/files.h"
#include "base/os/shield.h"
#include "encode/sweep.h"
#include "preload/session/own_thread.h"
#include "preload/session/thread_names.h"
#include "preload/session/trouble.h"
#include "preload/sources/sources.h"
#include "preload/unwind/python.h"
#include "preload/writer/blocked.h"
#include "preload/writer/identity.h"
#include "preload/writer/ring_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FLUSH_PERIOD_NS (500 * NS_PER_MS)
#define BUSY_NAP_NS (20 * NS_PER_MS)
#define IDLE_NAP_NS (200 * NS_PER_MS)
// How long the program waits for the disk: at its exit, and at its first call.
#define PATIENCE_NS (5 * NS_PER_SECOND)
#define SHORT_PATIENCE_NS (100 * NS_PER_MS)
// A process that is still there this long after its last request is not about to go.
#define SEAL_NS NS_PER_SECOND

// The first request only creates the file. If it also marked the trace as complete, a kill soon
// afterwards would look like a clean exit.
enum {
    REQUEST_FOR_FILE = 1
};

enum phase {
    STOPPED,
    RUNNING,
    ASKED_TO_STOP,
    ENDING // Its thread has yet to be joined.
};

struct writer {
    struct sweep sweep;
    struct ring_header header; // Until the pool has it.
    uint64_t launch_ns;
    struct own_thread thread;
    pid_t pid;
    uint64_t stored_calls;

    _Atomic(struct pool *) pool;
    _Atomic uint32_t has_tried_pool;
    _Atomic uint32_t wakeups;
    _Atomic uint32_t requested; // Requests to complete the trace...
    _Atomic uint32_t answered;  // ...and how many of them are dealt with.
    _Atomic uint32_t abandoned; // The last one that nobody waits for any longer.
    _Atomic uint32_t sealing;   // The only one that is served until `sealed_until_ns`.
    _Atomic uint64_t sealed_until_ns;
    _Atomic uint32_t progress;
    _Atomic enum phase phase;
    _Atomic bool is_failing, can_get_file;
    _Atomic uint64_t calls, folded, dropped, unrecorded, in_lost_files;
};

static struct writer *writer;

static bool is_disk_full(int error)
{
    return error == ENOSPC || error == EDQUOT;
}

static void complain_of_disk(const char *path, const char *cause, const char *remedy)
{
    bool can_recover = ring_file_exists() && atomic_load(&writer->can_get_file);
    trouble_report(ABOUT_DISK, "cannot write %.600s: %s: %s (the program runs on%s)", path, cause,
                   remedy, can_recover ? "; `cutrace recover` can finish the trace later" : "");
}

static void report_lasting_trouble(struct sweep *sweep)
{
    int error = sweep->error;
    if (error)
        complain_of_disk(
            sweep->file.path,
            error == ESPIPE ? "it is a device, pipe or socket" : errno_text(error),
            trouble_remedy(error, is_disk_full(error)
                                      ? "free some space, or point CUTRACE_OUTPUT at another disk"
                                      : "point CUTRACE_OUTPUT at a folder that you can write to"));
    else if (sweep->file.manifest_error)
        trouble_report(
            ABOUT_MANIFEST, "cannot add the trace to CUTRACE_MANIFEST, %.300s: %s (it is %.500s)",
            sweep->file.manifest, errno_text(sweep->file.manifest_error), sweep->file.path);
    if (atomic_load(&sweep->encoder.pool->header.is_partly_private) && ring_file_exists()) {
        ring_file_remove();
        trouble_report(
            ABOUT_RINGS,
            "the rings' folder is nearly full, so a kill would lose the last second, and "
            "this process cannot be watched: make room, or set CUTRACE_RINGS to another "
            "folder");
    }
    if (sweep->file.is_over_cap)
        trouble_report(ABOUT_CAP, "CUTRACE_MAX_SIZE is too small for two copies of the ledger and "
                                  "the totals, so the files are larger: raise it");
    if (arena_used() >= STACKS_ARENA_LIMIT)
        trouble_report(ABOUT_STACKS,
                       "the %s for stacks and names are used up, so new stacks are not told apart",
                       format_bytes(STACKS_ARENA_LIMIT).text);
}

// While commits fail the queues stay unread, so the calls that are lost are counted like any drop.
static void after_commit(void)
{
    struct sweep *sweep = &writer->sweep;
    const struct progress *progress = &sweep->encoder.progress;
    int error = sweep->error;
    if (sweep->file.is_created || is_disk_full(error))
        atomic_store(&writer->can_get_file, true);
    if (!error) {
        writer->calls = writer->stored_calls = progress->calls;
        writer->folded = progress->folded_calls;
        writer->dropped = progress->dropped_calls;
        writer->unrecorded = progress->unrecorded_calls;
    }
    if (error || atomic_load(&writer->is_failing))
        output_file_overwrite(&sweep->file, HEADER_UNSTORED_OFFSET,
                              error ? sweep_count_calls(sweep) - writer->stored_calls : 0);
    report_lasting_trouble(sweep);
    atomic_store(&writer->is_failing, error != 0);
    atomic_fetch_add(&writer->progress, 1);
}

static void after_losing_file(void)
{
    const struct sweep *sweep = &writer->sweep;
    writer->in_lost_files = sweep->encoder.progress.calls;
    trouble_report(ABOUT_LOST_FILE,
                   "%.600s was %s while it was being written: going on in a new file, which has "
                   "the ledger and the counts of the earlier calls",
                   sweep->file.path, sweep->file.loss == LOSS_BY_REMOVAL ? "removed" : "truncated");
}

static struct thread_name name_thread(const struct queue *queue, struct thread_name known)
{
    char path[64];
    struct thread_name name = {{0}};
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", queue->tid);
    if (!file_read_text(path, name.text, sizeof name.text))
        return thread_names_get(queue->tid, known);
    name.text[strcspn(name.text, "\n")] = '\0';
    return thread_names_get(queue->tid, name);
}

static struct pool *make_pool(void)
{
    struct ring_header *header = &writer->header;
    identity_from_files(header, writer->launch_ns);
    struct pool *pool = ring_file_create(&header->settings, header->run_id);
    if (!pool)
        return NULL;
    memcpy(&pool->header, header, sizeof *header);
    if (ring_file_exists())
        arena_start_mirror(pool->arena_mirror);
    atomic_store(&pool->header.magic, RING_MAGIC);

    struct sweep *sweep = &writer->sweep;
    sweep_init(sweep, pool);
    sweep->saves_checkpoints = ring_file_exists();
    sweep->name_thread = name_thread;
    sweep->after_commit = after_commit;
    sweep->after_losing_file = after_losing_file;
    clock_scale_update(&sweep->encoder.clock, header->start);
    segment_start(&sweep->encoder);
    return pool;
}

static uint64_t nap_ns(bool was_busy)
{
    uint64_t nap = was_busy ? BUSY_NAP_NS : IDLE_NAP_NS;
    uint64_t edge_ns = schedule_next_edge_ns(&writer->pool->header.schedule),
             now_ns = clock_now_ns();
    return edge_ns > now_ns ? min_u64(nap, edge_ns - now_ns) : nap;
}

static bool is_answered(uint32_t request)
{
    return (int32_t)(atomic_load(&writer->answered) - request) >= 0;
}

bool writer_is_sealed(void)
{
    return clock_now_ns() < atomic_load(&writer->sealed_until_ns);
}

static void flush(uint32_t requested)
{
    struct sweep *sweep = &writer->sweep;
    bool should_complete = !is_answered(requested) && requested != REQUEST_FOR_FILE;
    if (!sweep->error)
        sweep_tallies(sweep, should_complete);
    if (!sweep->error)
        (should_complete ? sweep_complete : sweep_commit)(sweep);
    if (sweep->error && writer_is_sealed() && atomic_load(&writer->can_get_file))
        ring_file_leave_behind();
    atomic_store(&writer->answered, requested);
    futex_wake(&writer->answered);
}

static void serve(void)
{
    struct sweep *sweep = &writer->sweep;
    // A process may outlast its seal. Only a call may then follow the mark that its trace is whole.
    bool has_ended = false;
    for (uint64_t flush_due = 0;;) {
        uint32_t wakeups = atomic_load(&writer->wakeups);
        enum phase phase = atomic_load(&writer->phase);
        if (writer_is_sealed() && is_answered(atomic_load(&writer->sealing))) {
            futex_wait(&writer->wakeups, wakeups, BUSY_NAP_NS);
            continue;
        }
        uint32_t requested = atomic_load(&writer->requested);
        bool should_flush = !is_answered(requested) || clock_now_ns() >= flush_due;
        // CPython's handlers return at once, and leave the work to the interpreter's loop.
        if (should_flush)
            shield_review_handlers(python_owns);

        // A file that is gone is replaced first, so that no more records go with it.
        if (sweep->error ? should_flush : output_file_is_lost(&sweep->file))
            sweep_commit(sweep);
        bool was_busy = !sweep->error && sweep_queues(sweep);
        if (writer->header.settings.calls != CALLS_ALL)
            schedule_allow_brevity(&writer->pool->header.schedule);
        has_ended &= !was_busy;
        bool may_look = !sweep->error && !has_ended;
        uint64_t longest_nap_ns = may_look ? sources_after_sweep(&sweep->encoder) : UINT64_MAX;
        if ((may_look && blocked_calls_report(&sweep->encoder)) || should_flush) {
            has_ended |= writer_is_sealed() && !is_answered(requested);
            flush(requested);
            flush_due = clock_now_ns() + FLUSH_PERIOD_NS;
        }
        if (phase == ASKED_TO_STOP && requested == atomic_load(&writer->requested)) {
            output_file_close(&sweep->file);
            if (atomic_compare_exchange_strong(&writer->phase, &phase, ENDING))
                return;
        }
        futex_wait(&writer->wakeups, wakeups, min_u64(nap_ns(was_busy), longest_nap_ns));
    }
}

static void run(void)
{
    prctl(PR_SET_NAME, "cutrace");
    if (!atomic_load(&writer->has_tried_pool)) {
        atomic_store(&writer->pool, make_pool());
        atomic_store(&writer->has_tried_pool, true);
        futex_wake(&writer->has_tried_pool);
    }
    if (atomic_load(&writer->pool))
        serve();
}

static int start_thread(void)
{
    atomic_store(&writer->phase, RUNNING);
    int error = own_thread_start_apart(&writer->thread, run);
    if (error)
        atomic_store(&writer->phase, STOPPED);
    return error;
}

// A seal expires, since the exiting thread may longjmp away and never end the process.
static void extend_seal(void)
{
    atomic_store(&writer->sealed_until_ns, clock_now_ns() + PATIENCE_NS + SEAL_NS);
}

// Gives up when the disk has taken this long, or the writer has done nothing for a long time. With
// CUTRACE_CALLS=all, a disk that is only slow is waited for.
static bool wait_for_answer(uint32_t request, uint64_t patience_ns, bool keeps_seal)
{
    bool waits_for_slow_disk =
        writer->header.settings.calls == CALLS_ALL && patience_ns == PATIENCE_NS;
    uint64_t on_disk_ns = 0, idle_ns = 0;
    uint32_t progress = atomic_load(&writer->progress);
    while (!is_answered(request)) {
        if (keeps_seal)
            extend_seal();
        enum phase phase = atomic_load(&writer->phase);
        if (phase == STOPPED || phase == ENDING)
            return true;
        if ((on_disk_ns > patience_ns && !waits_for_slow_disk) || idle_ns > PATIENCE_NS)
            return false;
        uint32_t answered = atomic_load(&writer->answered);
        uint64_t before = clock_now_ns();
        if (!is_answered(request))
            futex_wait(&writer->answered, answered, BUSY_NAP_NS);
        // Time for which the whole process was stopped must not count.
        uint64_t waited = min_u64(clock_now_ns() - before, 2 * BUSY_NAP_NS);
        on_disk_ns += atomic_load(&writer->sweep.file.is_waiting) ? waited : 0;
        uint32_t earlier = progress;
        progress = atomic_load(&writer->progress);
        idle_ns = progress == earlier ? idle_ns + waited : 0;
    }
    return true;
}

struct pool *writer_create(const struct ring_header *header, uint64_t launch_ns, int *error)
{
    writer = memory_zeroed(sizeof *writer);
    *error = ENOMEM;
    if (!writer)
        return NULL;
    memcpy(&writer->header, header, sizeof *header);
    writer->launch_ns = launch_ns;
    writer->pid = getpid();
    writer->requested = REQUEST_FOR_FILE;
    if ((*error = start_thread()))
        return NULL;
    while (!atomic_load(&writer->has_tried_pool))
        futex_wait(&writer->has_tried_pool, false, IDLE_NAP_NS);
    *error = ENOMEM;
    // The program may drop its privileges or change its root as soon as this call returns.
    if (atomic_load(&writer->pool))
        wait_for_answer(REQUEST_FOR_FILE, SHORT_PATIENCE_NS, false);
    else
        pthread_join(writer->thread.id, NULL);
    return atomic_load(&writer->pool);
}

bool writer_start(void)
{
    enum phase phase = ASKED_TO_STOP;
    if (atomic_compare_exchange_strong(&writer->phase, &phase, RUNNING) || phase == RUNNING)
        return true;
    if (phase == ENDING)
        pthread_join(writer->thread.id, NULL);
    return start_thread() == 0;
}

static uint32_t request_completion(void)
{
    uint32_t request = atomic_fetch_add(&writer->requested, 1) + 1;
    writer_wake();
    return request;
}

// If the writer were the last thread to end, the exit handlers would run on it, with none of the
// program's descriptors.
void writer_stop(void)
{
    uint32_t request = request_completion();
    bool is_done = wait_for_answer(request, PATIENCE_NS, false);
    atomic_store(&writer->phase, ASKED_TO_STOP);
    writer_wake();
    if (is_done) {
        pthread_join(writer->thread.id, NULL);
        atomic_store(&writer->phase, STOPPED);
    } else {
        atomic_store(&writer->abandoned, request);
    }
}

void writer_forget(void)
{
    writer = NULL;
    ring_file_forget();
    trouble_forget();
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

// If an earlier request timed out and is still unanswered, this does not wait again.
bool writer_complete(bool should_seal)
{
    bool is_stalled = !is_answered(atomic_load(&writer->abandoned));
    if (should_seal)
        extend_seal();
    uint32_t request = request_completion();
    if (should_seal) {
        atomic_store(&writer->sealing, request);
        writer_wake();
    }
    bool is_done = !is_stalled && wait_for_answer(request, PATIENCE_NS, should_seal);
    bool is_stored = is_done && !atomic_load(&writer->is_failing);
    if (should_seal) {
        // A writer that had stopped, and that a new thread starts again, has nothing to answer.
        atomic_store(&writer->sealing, atomic_load(&writer->answered));
        atomic_store(&writer->sealed_until_ns, is_stored ? clock_now_ns() + SEAL_NS : 0);
    }
    if (!is_done) {
        atomic_store(&writer->abandoned, request);
        complain_of_disk(writer->header.path, "the disk is too slow, or does not answer",
                         "point CUTRACE_OUTPUT at a local disk");
    }
    return is_stored;
}

void writer_unseal(void)
{
    atomic_store(&writer->sealed_until_ns, 0);
}

struct writer_summary writer_summary(void)
{
    // A file that the disk has yet to create may still get its calls.
    bool can_get_file = writer->can_get_file || atomic_load(&writer->sweep.file.is_waiting);
    return (struct writer_summary){writer->sweep.file.path, can_get_file,    writer->calls,
                                   writer->folded,          writer->dropped, writer->unrecorded,
                                   writer->in_lost_files};
}
