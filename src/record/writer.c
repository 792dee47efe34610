#include "record/writer.h"

#include "base/files.h"
#include "base/memory.h"
#include "base/message.h"
#include "record/output_file.h"
#include "record/own_thread.h"
#include "record/session.h"
#include "record/sweep.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define FLUSH_PERIOD_NS (500 * NS_PER_MS)
#define BUSY_NAP_NS (20 * NS_PER_MS)
#define IDLE_NAP_NS (250 * NS_PER_MS)
// The program does not wait for a writer that has done nothing for this long, as on a dead mount.
#define PATIENCE_NS (5 * NS_PER_SECOND)

struct writer {
    struct sweep sweep;
    struct output_file file;
    pthread_t thread;
    pid_t pid;
    uint64_t stored_calls;
    char trouble[MESSAGE_MAX];

    _Atomic uint32_t wakeups;
    _Atomic uint32_t requested; // Requests to complete the trace...
    _Atomic uint32_t answered;  // ...and how many of them are dealt with.
    _Atomic uint32_t progress;
    _Atomic uint32_t progress_at_hang;
    _Atomic bool is_running;
    _Atomic bool should_stop;
    _Atomic bool is_failing;
    _Atomic bool has_trouble;
    _Atomic bool has_complained;
};

static struct writer *writer;

static void complain(const char *cause, const char *remedy)
{
    if (atomic_exchange(&writer->has_complained, true))
        return;
    snprintf(writer->trouble, sizeof writer->trouble,
             "cannot write %.600s: %s: %s (the program runs on)", writer->file.path, cause, remedy);
    atomic_store(&writer->has_trouble, true);
    atomic_store(&session_wants_attention, true);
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

// What cannot be written is kept and tried again, and the queues stay unread meanwhile. So the
// calls that are lost are counted like any other drop, and the file never has a hole.
static bool store_output(void)
{
    struct packet_writer *packets = &writer->sweep.encoder.events.packets;
    int error = output_file_write(&writer->file, &packets->output);
    if (!error && packet_writer_failed(packets))
        error = ENOMEM;
    if (!error)
        writer->stored_calls = writer->sweep.encoder.calls_in_chunks;
    if (error || atomic_load(&writer->is_failing)) {
        uint64_t unstored = error ? sweep_count_calls(&writer->sweep) - writer->stored_calls : 0;
        output_file_overwrite(&writer->file, HEADER_UNSTORED_OFFSET, unstored);
    }
    if (error)
        complain(errno_text(error), remedy_for(error));
    atomic_store(&writer->is_failing, error != 0);
    atomic_fetch_add(&writer->progress, 1);
    return !error;
}

static void *run(void *unused)
{
    (void)unused;
    prctl(PR_SET_NAME, "cutrace");
    writer->sweep.encoder.stacks.may_open_files = output_file_leave_descriptor_table(&writer->file);
    sweep_describe_process(&writer->sweep);
    for (uint64_t flush_due = 0;;) {
        uint32_t wakeups = atomic_load(&writer->wakeups);
        uint32_t requested = atomic_load(&writer->requested);
        bool should_stop = atomic_load(&writer->should_stop);
        bool should_complete = should_stop || requested != atomic_load(&writer->answered);
        bool should_flush = should_complete || clock_now_ns() >= flush_due;

        bool was_busy = false;
        if (!atomic_load(&writer->is_failing) || (should_flush && store_output()))
            was_busy = sweep_queues(&writer->sweep, store_output);
        if (should_flush) {
            if (!atomic_load(&writer->is_failing))
                sweep_flush(&writer->sweep, should_complete);
            store_output();
            flush_due = clock_now_ns() + FLUSH_PERIOD_NS;
            atomic_store(&writer->answered, requested);
            futex_wake(&writer->answered);
        }
        if (should_stop)
            break;
        futex_wait(&writer->wakeups, wakeups, was_busy ? BUSY_NAP_NS : IDLE_NAP_NS);
    }
    output_file_close(&writer->file);
    return NULL;
}

static int start_thread(void)
{
    atomic_store(&writer->should_stop, false);
    int error = own_thread_start(&writer->thread, run);
    atomic_store(&writer->is_running, error == 0);
    return error;
}

// False if the writer hangs. One hang is waited out only once.
static bool wait_for_answer(uint32_t request)
{
    uint32_t progress = atomic_load(&writer->progress);
    uint64_t waited = 0;
    for (uint32_t answered; (int32_t)((answered = atomic_load(&writer->answered)) - request) < 0;) {
        if (!atomic_load(&writer->is_running))
            break;
        if (atomic_load(&writer->progress) != progress) {
            progress = atomic_load(&writer->progress);
            waited = 0;
        }
        if (waited > PATIENCE_NS || progress == atomic_load(&writer->progress_at_hang)) {
            atomic_store(&writer->progress_at_hang, progress);
            complain("the disk does not answer", "point CUTRACE_OUTPUT at a local disk");
            return false;
        }
        // Time for which the whole process was stopped must not count.
        uint64_t before = clock_now_ns();
        futex_wait(&writer->answered, answered, BUSY_NAP_NS);
        waited += min_u64(clock_now_ns() - before, BUSY_NAP_NS);
    }
    return true;
}

int writer_create(struct pool *pool, const struct settings *settings, const char *path)
{
    writer = memory_zeroed(sizeof *writer);
    if (!writer)
        return ENOMEM;
    writer->pid = getpid();
    writer->progress = 1;
    writer->requested = 1;
    output_file_init(&writer->file, path, settings->manifest);
    sweep_init(&writer->sweep, pool, settings);
    int error = start_thread();
    // The program may drop its privileges or change its root as soon as this call returns.
    if (!error)
        wait_for_answer(1);
    return error;
}

bool writer_start(void)
{
    if (atomic_load(&writer->is_running) && !atomic_load(&writer->should_stop))
        return true;
    // A thread that was told to stop while it hung may have ended since.
    if (atomic_load(&writer->is_running) && pthread_tryjoin_np(writer->thread, NULL) != 0)
        return false;
    return start_thread() == 0;
}

static uint32_t request_completion(void)
{
    uint32_t request = atomic_fetch_add(&writer->requested, 1) + 1;
    writer_wake();
    return request;
}

void writer_stop(void)
{
    if (!wait_for_answer(request_completion())) {
        atomic_store(&writer->should_stop, true);
        return;
    }
    atomic_store(&writer->should_stop, true);
    writer_wake();
    pthread_join(writer->thread, NULL);
    atomic_store(&writer->is_running, false);
}

void writer_forget(void)
{
    if (writer && !writer->file.has_own_table)
        output_file_close(&writer->file);
    writer = NULL;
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

void writer_complete(void)
{
    wait_for_answer(request_completion());
}

const char *writer_take_trouble(void)
{
    return writer && atomic_exchange(&writer->has_trouble, false) ? writer->trouble : NULL;
}

struct writer_summary writer_summary(void)
{
    const struct encoder *encoder = &writer->sweep.encoder;
    return (struct writer_summary){
        .path = writer->file.path,
        .is_stored = !atomic_load(&writer->is_failing) &&
                     atomic_load(&writer->progress) != atomic_load(&writer->progress_at_hang),
        .calls = atomic_load_explicit(&encoder->calls, memory_order_relaxed),
        .folded = atomic_load(&encoder->folded_calls),
        .dropped = atomic_load(&encoder->dropped_calls),
    };
}
