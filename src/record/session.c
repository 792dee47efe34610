#include "record/session.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/message.h"
#include "base/output_path.h"
#include "base/ranks.h"
#include "base/units.h"
#include "record/blocked.h"
#include "record/identity.h"
#include "record/ring_file.h"
#include "record/thread.h"
#include "record/thread_names.h"
#include "record/writer.h"
#include "stack/python.h"

#include <errno.h>
#include <pthread.h>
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
    unsigned attached_threads;
    _Atomic uint64_t exec_until_ns;
    _Atomic bool is_exiting;
    _Atomic bool is_untraced;
    _Atomic(const struct session_companion *) companion;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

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
                                  .is_busy = this_thread.is_busy};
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
    errno = saved_errno;
}

static void exit_handler(int status, void *unused)
{
    (void)status;
    (void)unused;
    session_before_exit();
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
    pthread_atfork(NULL, NULL, forget_parent);
    // atexit() would tie the handler to this library's destructor. This one is registered before
    // the loader's own, and so runs after every library's destructors.
    on_exit(exit_handler, NULL);
    errno = saved_errno;
}

void session_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_once);
}

static struct thread_name own_name(void)
{
    struct thread_name name = {{0}};
    prctl(PR_GET_NAME, name.text);
    return name;
}

static int lock_process(void)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&process.lock);
    return cancel_state;
}

static void unlock_process(int cancel_state)
{
    pthread_mutex_unlock(&process.lock);
    pthread_setcancelstate(cancel_state, NULL);
}

// The writer lives only while a thread that has called CUDA does. Otherwise it would keep a
// process alive whose own threads have all ended by pthread_exit().
static void detach_thread(void *unused)
{
    (void)unused;
    if (!thread_is_attached())
        return;
    thread_set_busy(true);
    struct queue *queue = this_thread.queue;
    // It may have been cancelled inside a call, and its stack is about to go.
    atomic_store(&queue->caller.sp, 0);
    blocked_calls_wait();
    forget_thread();
    queue->last_name = thread_names_get(queue->tid, own_name());
    thread_names_set(queue->tid, 0);
    atomic_store(&queue->state, QUEUE_ENDED);

    int cancel_state = lock_process();
    if (--process.attached_threads == 0) {
        const struct session_companion *companion = atomic_load(&process.companion);
        if (companion)
            companion->stop();
        writer_stop();
    }
    unlock_process(cancel_state);
    thread_set_busy(false);
}

static void start_recording(void)
{
    atomic_store(&process.owner, getpid());
    for (size_t i = 0; i < startup.warning_count; i++)
        message_print("%s (ignoring it)", startup.warnings[i]);
    startup.warning_count = 0;

    static struct ring_header header;
    header = (struct ring_header){.settings = startup.settings};
    if (!rank_list_holds(startup.settings.ranks, rank_of_process()))
        return;
    if (output_path_expand(startup.settings.output, startup.folder, header.path)) {
        message_print("not tracing: CUTRACE_OUTPUT is too long: set it to a folder or a file name");
        return;
    }
    if (!startup.has_thread_key)
        startup.has_thread_key = pthread_key_create(&startup.thread_key, detach_thread) == 0;
    clock_choose();
    python_search();
    identity_from_environment(&header, startup.launch_ns);
    madvise(&recording, sizeof recording, MADV_WIPEONFORK);
    int error = ENOMEM;
    struct pool *pool =
        startup.has_thread_key && arena_allocate(1) ? writer_create(&header, &error) : NULL;
    if (!pool) {
        message_print("not tracing: cannot get memory and a thread (%s): raise the limits that "
                      "`ulimit -v` and `ulimit -u` show",
                      errno_text(error));
        return;
    }
    atomic_store(&recording.pool, pool);
    atomic_store(&recording.run_id, header.run_id);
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
    if (!session_pool() || !writer_start() || !take_queue((int)syscall(SYS_gettid)))
        return false;
    process.attached_threads++;
    pthread_setspecific(startup.thread_key, this_thread.queue);
    return true;
}

bool session_attach_thread(void)
{
    if (atomic_load(&process.is_untraced))
        return false;
    session_prepare();
    forget_thread();
    pid_t owner = atomic_load(&process.owner);
    if (owner && owner != getpid())
        forget_parent();
    int cancel_state = lock_process();
    bool is_attached = attach_locked();
    unlock_process(cancel_state);
    return is_attached;
}

bool session_attach_own_thread(void)
{
    return take_queue(0);
}

void session_detach_own_thread(void)
{
    atomic_store(&this_thread.queue->state, QUEUE_ENDED);
    forget_thread();
}

void session_set_companion(const struct session_companion *companion)
{
    atomic_store(&process.companion, companion);
}

// A vfork child shares this memory, and must leave its parent's recording alone.
static bool is_recording(void)
{
    return session_pool() && atomic_load(&process.owner) == getpid();
}

static void print_trouble(void)
{
    for (const char *trouble; (trouble = writer_take_trouble());)
        message_print("%s", trouble);
}

static bool complete_trace(void)
{
    int saved_errno = errno;
    const struct session_companion *companion = atomic_load(&process.companion);
    if (companion)
        companion->catch_up();
    bool is_stored = writer_complete();
    print_trouble();
    errno = saved_errno;
    return is_stored;
}

// From here on each call is stored before it returns, so the rings are needed only if the disk
// lacks something that they could add.
static bool leave(bool is_certain)
{
    atomic_fetch_or(&session_wants_attention, ATTENTION_TO_LEAVING);
    bool is_stored = complete_trace();
    int saved_errno = errno;
    if (is_certain && (is_stored || !writer_summary().has_file))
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
        atomic_store(&process.exec_until_ns, UINT64_MAX);
    leave(is_certain);
    if (is_certain)
        atomic_store(&process.exec_until_ns, clock_now_ns() + NS_PER_SECOND);
}

void session_before_exit(void)
{
    if (!is_recording())
        return;
    bool was_exiting = atomic_exchange(&process.is_exiting, true);
    if (!leave(true) || was_exiting || startup.settings.quiet)
        return;
    struct writer_summary summary = writer_summary();
    message_print("wrote %s: %s calls (%s folded, %s dropped%s%s%s)", summary.path,
                  format_count(summary.calls).text, format_count(summary.folded).text,
                  format_count(summary.dropped).text, summary.unrecorded ? ", " : "",
                  summary.unrecorded ? format_count(summary.unrecorded).text : "",
                  summary.unrecorded ? " while recording was off" : "");
}

static bool has_exec_failed(void)
{
    return !atomic_load(&process.is_exiting) &&
           clock_now_ns() >= atomic_load(&process.exec_until_ns);
}

void session_attend(void)
{
    int saved_errno = errno;
    uint8_t wanted = atomic_fetch_and(&session_wants_attention, (uint8_t)~ATTENTION_TO_TROUBLE);
    blocked_calls_wait();
    // Nothing of ours may run again, so each late call is stored at once.
    if (wanted & ATTENTION_TO_LEAVING) {
        atomic_fetch_and(&session_wants_attention,
                         has_exec_failed() ? (uint8_t)~ATTENTION_TO_LEAVING : UINT8_MAX);
        complete_trace();
    }
    print_trouble();
    errno = saved_errno;
}
