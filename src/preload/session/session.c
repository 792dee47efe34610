#include "preload/session/session.h"

#include "base/message.h"
#include "base/os/clock.h"
#include "base/os/files.h"
#include "base/os/shield.h"
#include "base/settings/output_path.h"
#include "base/settings/ranks.h"
#include "base/units.h"
#include "preload/session/thread.h"
#include "preload/session/thread_names.h"
#include "preload/session/trouble.h"
#include "preload/sources/sources.h"
#include "preload/unwind/loader_locks.h"
#include "preload/unwind/python.h"
#include "preload/writer/blocked.h"
#include "preload/writer/identity.h"
#include "preload/writer/ring_file.h"
#include "preload/writer/writer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_WARNINGS = 8
};

HOT_DATA _Atomic uint8_t session_wants_attention;

static struct {
    struct settings settings;
    char folder[PATH_MAX];
    char warnings[MAX_WARNINGS][SETTING_PROBLEM_MAX];
    size_t warning_count;
    pthread_key_t thread_key;
    bool has_thread_key;
    uint64_t launch_ns;
} startup;

// A forked child starts this afresh.
static struct process_state {
    pthread_mutex_t lock;
    _Atomic pid_t owner;
    unsigned holders; // The threads that keep the writer alive: see end_thread().
    _Atomic bool is_exiting;
    _Atomic bool is_untraced;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static THREAD_LOCAL bool is_holder;
static THREAD_LOCAL bool is_leaving; // This thread called exit or exec.

const struct settings *session_settings(void)
{
    return &startup.settings;
}

struct pool *session_pool(void)
{
    return atomic_load(&recording.run_id) ? atomic_load(&recording.pool) : NULL;
}

static void forget_thread(void)
{
    this_thread = (struct thread){.run_id = NO_RUN,
                                  .interposed_call = this_thread.interposed_call,
                                  .busy_frame = this_thread.busy_frame,
                                  .changing_frame = this_thread.changing_frame};
}

static void hold_writer(void)
{
    process.holders += !is_holder;
    is_holder = true;
    if (startup.has_thread_key)
        pthread_setspecific(startup.thread_key, &is_holder);
}

static void forget_parent(void)
{
    int saved_errno = errno;
    writer_forget();
    backing_forget();
    blocked_calls_forget();
    process = (struct process_state){.lock = PTHREAD_MUTEX_INITIALIZER};
    atomic_store(&session_wants_attention, 0);
    forget_thread();
    is_holder = is_leaving = false;
    hold_writer();
    errno = saved_errno;
}

static struct thread_name own_name(void)
{
    struct thread_name name = {{0}};
    prctl(PR_GET_NAME, name.text);
    return name;
}

void session_detach_thread(void)
{
    struct queue *queue = this_thread.queue;
    if (!thread_is_attached())
        return;
    shield_raise();
    // It may have been cancelled inside a call, and its stack is about to go.
    atomic_store(&queue->caller.sp, 0);
    blocked_calls_wait();
    forget_thread();
    queue->last_name = thread_names_get(queue->tid, own_name());
    atomic_store(&queue->state, QUEUE_ENDED);
    shield_lower();
}

// The writer would keep a process alive whose own threads have all ended by pthread_exit(). So it
// lives only while the first thread does, or one that has called CUDA.
static void end_thread(void *unused)
{
    (void)unused;
    thread_give_up_change();
    session_detach_thread();
    thread_names_set((int)syscall(SYS_gettid), 0);
    lock_take(&process.lock);
    is_holder = false;
    if (--process.holders == 0 && session_pool()) {
        sources_stop();
        writer_stop();
    }
    lock_release(&process.lock);
}

static void exit_handler(int status, void *unused)
{
    (void)status;
    (void)unused;
    session_before_exit();
}

// The program may change its folder before its first call.
static void anchor_manifest(void)
{
    char *manifest = startup.settings.manifest;
    if (manifest[0] && path_anchor(manifest, startup.folder))
        manifest[0] = '\0';
}

static void prepare_once(void)
{
    int saved_errno = errno;
    message_remember_stderr();
    startup.launch_ns = clock_now_ns();
    if (!getcwd(startup.folder, sizeof startup.folder))
        snprintf(startup.folder, sizeof startup.folder, ".");
    for (char **entry = environ; entry && *entry; entry++) {
        char problem[SETTING_PROBLEM_MAX];
        if (!settings_apply(&startup.settings, *entry, problem) &&
            startup.warning_count < MAX_WARNINGS)
            memcpy(startup.warnings[startup.warning_count++], problem, sizeof problem);
    }
    anchor_manifest();
    startup.has_thread_key = pthread_key_create(&startup.thread_key, end_thread) == 0;
    hold_writer();
    pthread_atfork(NULL, NULL, forget_parent);
    // atexit() would tie the handler to this library's destructor. This one is registered before
    // the loader's own, and so runs after every library's destructors.
    on_exit(exit_handler, NULL);
    at_quick_exit(session_before_exit);
    errno = saved_errno;
}

void session_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic bool is_prepared;
    if (atomic_load(&is_prepared))
        return;
    run_once(&once, prepare_once);
    atomic_store(&is_prepared, true);
}

bool session_leaves_rank_out(void)
{
    session_prepare();
    int rank = startup.settings.ranks[0] && !session_pool() ? rank_of_process() : NO_RANK;
    return rank != NO_RANK && !rank_list_holds(startup.settings.ranks, rank);
}

bool session_is_untraced(void)
{
    return atomic_load(&process.is_untraced);
}

static void start_recording(void)
{
    atomic_store(&process.owner, getpid());
    if (!rank_list_holds(startup.settings.ranks, rank_of_process()))
        return;
    for (size_t i = 0; i < startup.warning_count; i++)
        message_print("%s (ignoring it)", startup.warnings[i]);
    startup.warning_count = 0;

    static struct ring_header header;
    memset(&header, 0, sizeof header);
    header.settings = startup.settings;
    if (output_path_expand(startup.settings.output, startup.folder, header.path)) {
        message_print("not tracing: CUTRACE_OUTPUT is too long: set it to a folder or a file name");
        return;
    }
    stack_of_overflow(); // While the arena has room for it.
    python_search();
    identity_from_environment(&header);
    madvise(&recording, sizeof recording, MADV_WIPEONFORK);
    int error = ENOMEM;
    struct pool *pool = startup.has_thread_key && arena_allocate(1)
                            ? writer_create(&header, startup.launch_ns, &error)
                            : NULL;
    if (!pool) {
        message_print("not tracing: cannot get memory, or a thread with its own descriptors (%s): "
                      "raise the limits that `ulimit -v` and `ulimit -u` show",
                      errno_text(error));
        return;
    }
    atomic_store(&recording.pool, pool);
    atomic_store(&recording.run_id, pool->header.run_id);
}

static bool take_queue(int tid)
{
    struct queue *queue = pool_take_queue(session_pool(), tid, own_name(), clock_ticks());
    if (queue) {
        queue->pthread = (uint64_t)pthread_self();
        atomic_store(&queue->python_state, python_own_state());
        atomic_store(&queue->caller.sp, 0);
        this_thread.queue = queue;
        this_thread.run_id = atomic_load(&recording.run_id);
    }
    return queue != NULL;
}

static bool attach_locked(void)
{
    if (!atomic_load(&process.owner))
        start_recording();
    atomic_store(&process.is_untraced, !session_pool());
    if (!session_pool() || !writer_start())
        return false;
    hold_writer();
    while (!take_queue((int)syscall(SYS_gettid)))
        if (!pool_has_ended_queue(session_pool()) || !thread_wait_for_writer())
            return take_queue((int)syscall(SYS_gettid));
    return true;
}

// It ran no fork handler. Starting a writer needs the loader, so it may have to stay untraced.
static void recover_from_raw_clone(void)
{
    forget_parent();
    sources_after_fork();
    if (loader_may_be_locked()) {
        atomic_store(&process.owner, getpid());
        message_print("not tracing a child of clone(): it began while the loader was busy");
    }
}

bool session_attach_thread(void)
{
    if (session_is_untraced())
        return false;
    shield_raise();
    session_prepare();
    forget_thread();
    pid_t owner = atomic_load(&process.owner);
    if (owner && owner != getpid())
        recover_from_raw_clone();
    lock_take(&process.lock);
    bool is_attached = attach_locked();
    lock_release(&process.lock);
    shield_lower();
    return is_attached;
}

bool session_attach_own_thread(void)
{
    this_thread.interposed_call = &this_thread;
    return take_queue(0);
}

// A vfork child shares this memory, and must leave its parent's recording alone.
static bool is_recording(void)
{
    return session_pool() && atomic_load(&process.owner) == getpid();
}

static bool complete_trace(bool should_seal)
{
    int saved_errno = errno;
    sources_flush();
    bool is_stored = writer_complete(should_seal);
    trouble_print();
    errno = saved_errno;
    return is_stored;
}

void session_set_recording(bool is_on)
{
    session_prepare();
    // A forked child has its parent's lock, in whatever state, until its own first call.
    pid_t owner = atomic_load(&process.owner);
    bool locks = !owner || owner == getpid();
    if (locks)
        lock_take(&process.lock);
    struct schedule *schedule = is_recording() ? &session_pool()->header.schedule : NULL;
    if (!schedule)
        startup.settings.start = (struct start){.mode = is_on ? START_NOW : START_MANUAL};
    // A second start must not put off the end that the first one set.
    else if (!is_on || !schedule_is_on(schedule))
        schedule_set(schedule, is_on, clock_read_both(), 0);
    if (locks)
        lock_release(&process.lock);
}

bool session_flush(void)
{
    if (is_recording())
        complete_trace(false);
    return is_recording();
}

// From here on each of this thread's calls is stored before it returns, so the ring is needed only
// if the disk lacks something that it could add.
static bool leave(void)
{
    is_leaving = true;
    bool is_stored = complete_trace(true);
    atomic_fetch_or(&session_wants_attention, ATTENTION_TO_LEAVING);
    int saved_errno = errno;
    if (is_stored || !writer_summary().can_get_file)
        ring_file_remove();
    errno = saved_errno;
    return is_stored;
}

void session_before_exec(bool (*will_succeed)(const char *), const char *program)
{
    if (!is_recording())
        return;
    int saved_errno = errno;
    bool is_certain = !will_succeed || will_succeed(program);
    errno = saved_errno;
    if (is_certain)
        leave();
    else
        complete_trace(false);
}

struct clause {
    char text[96];
};

static struct clause count_if_any(uint64_t count, const char *of_what)
{
    struct clause clause = {""};
    if (count)
        snprintf(clause.text, sizeof clause.text, ", %s %s", format_count(count).text, of_what);
    return clause;
}

void session_before_exit(void)
{
    if (!is_recording())
        return;
    bool was_exiting = atomic_exchange(&process.is_exiting, true);
    thread_give_up_change();
    if (!leave() || was_exiting || startup.settings.quiet)
        return;
    struct writer_summary summary = writer_summary();
    message_print("wrote %s: %s calls (%s folded, %s dropped%s%s)", summary.path,
                  format_count(summary.calls).text, format_count(summary.folded).text,
                  format_count(summary.dropped).text,
                  count_if_any(summary.unrecorded, "while recording was off").text,
                  count_if_any(summary.in_lost_files, "from before a file was lost").text);
}

// The leaving thread may end the process at any moment, so only it may have the file written.
static void attend_to_late_call(void)
{
    if (!is_leaving && writer_is_sealed())
        return;
    if (atomic_load(&process.is_exiting)) {
        complete_trace(is_leaving);
        return;
    }
    // The exec has failed.
    atomic_fetch_and(&session_wants_attention, (uint8_t)~ATTENTION_TO_LEAVING);
    if (is_leaving)
        writer_unseal();
    is_leaving = false;
}

void session_attend(void)
{
    int saved_errno = errno;
    uint8_t wanted = atomic_fetch_and(&session_wants_attention, (uint8_t)~ATTENTION_TO_TROUBLE);
    blocked_calls_wait();
    if (wanted & ATTENTION_TO_LEAVING)
        attend_to_late_call();
    trouble_print();
    errno = saved_errno;
}
