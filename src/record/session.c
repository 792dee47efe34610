#include "record/session.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/message.h"
#include "base/output_path.h"
#include "base/units.h"
#include "record/thread.h"
#include "record/thread_names.h"
#include "record/writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_WARNINGS = 8
};

_Atomic bool session_wants_attention;

static struct {
    struct settings settings;
    char folder[PATH_MAX];
    char warnings[MAX_WARNINGS][SETTING_PROBLEM_MAX];
    size_t warning_count;
    pthread_key_t thread_key;
    bool has_thread_key;
} startup;

// A forked child starts this afresh.
static struct process_state {
    pthread_mutex_t lock;
    _Atomic pid_t owner;
    _Atomic(struct pool *) pool;
    unsigned attached_threads;
    _Atomic bool is_exiting;
    _Atomic(const struct session_companion *) companion;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

const struct settings *session_settings(void)
{
    return &startup.settings;
}

struct pool *session_pool(void)
{
    return atomic_load(&process.pool);
}

static void forget_thread(void)
{
    this_thread = (struct thread){.is_busy = this_thread.is_busy};
}

// The parent's pool stays mapped: a call that the fork interrupted may still touch it.
static void forget_parent(void)
{
    int saved_errno = errno;
    writer_forget();
    process = (struct process_state){.lock = PTHREAD_MUTEX_INITIALIZER};
    atomic_store(&session_wants_attention, false);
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

    static char path[PATH_MAX];
    int error = output_path_expand(startup.settings.output, startup.folder, path);
    if (error) {
        message_print("not tracing: CUTRACE_OUTPUT %s: set it to a folder or a file name",
                      error == ESPIPE ? "is a device, pipe or socket" : "is too long");
        return;
    }
    if (!startup.has_thread_key)
        startup.has_thread_key = pthread_key_create(&startup.thread_key, detach_thread) == 0;
    clock_choose();
    struct pool *pool = startup.has_thread_key ? pool_create() : NULL;
    error = pool ? writer_create(pool, &startup.settings, path) : ENOMEM;
    if (error)
        message_print("not tracing: cannot get memory and a thread (%s): raise the limits that "
                      "`ulimit -v` and `ulimit -u` show",
                      errno_text(error));
    else
        atomic_store(&process.pool, pool);
}

static bool attach_locked(void)
{
    if (!atomic_load(&process.owner))
        start_recording();
    struct pool *pool = session_pool();
    if (!pool || !writer_start())
        return false;
    struct queue *queue =
        pool_take_queue(pool, (int)syscall(SYS_gettid), own_name(), clock_ticks());
    if (queue) {
        process.attached_threads++;
        this_thread.queue = queue;
        pthread_setspecific(startup.thread_key, queue);
    }
    return queue != NULL;
}

bool session_attach_thread(void)
{
    session_prepare();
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
    this_thread.queue = pool_take_queue(session_pool(), 0, own_name(), clock_ticks());
    return this_thread.queue != NULL;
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
    const char *trouble = writer_take_trouble();
    if (trouble)
        message_print("%s", trouble);
}

static void complete_trace(void)
{
    int saved_errno = errno;
    const struct session_companion *companion = atomic_load(&process.companion);
    if (companion)
        companion->catch_up();
    writer_complete();
    print_trouble();
    errno = saved_errno;
}

void session_before_exec(void)
{
    if (is_recording())
        complete_trace();
}

void session_before_exit(void)
{
    if (!is_recording())
        return;
    bool was_exiting = atomic_exchange(&process.is_exiting, true);
    atomic_store(&session_wants_attention, true);
    complete_trace();
    struct writer_summary summary = writer_summary();
    if (was_exiting || startup.settings.quiet || !summary.is_stored)
        return;
    message_print("wrote %s: %s calls (%s folded, %s dropped)", summary.path,
                  format_count(summary.calls).text, format_count(summary.folded).text,
                  format_count(summary.dropped).text);
}

void session_attend(void)
{
    atomic_store(&session_wants_attention, false);
    if (atomic_load(&process.is_exiting)) {
        // Nothing of ours will run again, so each late call is stored at once.
        atomic_store(&session_wants_attention, true);
        complete_trace();
    }
    print_trouble();
}
