// What explains a failure later: where CUDA was started, which a forked child's trace repeats; who
// set out to start it; and with CUTRACE_FAULTS=core, where the driver is to dump its core.
#include "base/arena/notes.h"
#include "base/message.h"
#include "format/schema.h"
#include "preload/driver/driver.h"
#include "preload/session/session.h"
#include "preload/sources/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum core_setting {
    CORE_ON_EXCEPTION = 1,
    CORE_FILE = 5,
    CORE_FLAGS = 7
};

enum {
    // No memory and no second copy of the code, and the program is not aborted.
    LIGHT_CORE = 0x3f,
    CORE_PATH_MAX = 1024,
    LONGEST_DUMP_SECONDS = 120,
    MOST_LOADERS = 4
};

static bool set(enum core_setting setting, const void *value, size_t size)
{
    return DRIVER(cuCoredumpSetAttributeGlobal, setting, value, &size) == CUDA_SUCCESS;
}

static char core_path[CORE_PATH_MAX];
static pid_t core_owner;

static bool name_beside_trace(void)
{
    const char *trace = ring_first_path(&session_pool()->header);
    size_t length = strlen(trace) - (text_ends_with(trace, ".pftrace") ? strlen(".pftrace") : 0);
    return snprintf(core_path, sizeof core_path, "%.*s.%d.cudacore", (int)length, trace, getpid()) <
               CORE_PATH_MAX &&
           !strchr(core_path, '%');
}

// Returns why not, or NULL.
static COLD_CODE const char *ask_for_cores(void)
{
    if (getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") || getenv("CUDA_COREDUMP_FILE") ||
        getenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP"))
        return "the driver's own variables for core dumps are set: unset them";
    if (!name_beside_trace())
        return "the trace's path is over 1,000 bytes or has a percent sign: choose another";
    if (!set(CORE_FLAGS, &(unsigned){LIGHT_CORE}, sizeof(unsigned)) ||
        !set(CORE_FILE, core_path, strlen(core_path) + 1) ||
        !set(CORE_ON_EXCEPTION, &(bool){true}, sizeof(bool)))
        return "the driver refused: it needs CUDA 12.5 or later, and no debugger";
    core_owner = getpid();
    notes_post(&(struct note){
        NOTE_CORE, {{"pid", .number = (uint64_t)core_owner}, {"path", .text = core_path}}});
    return NULL;
}

// The driver dumps on a thread of its own, and calls succeed until it has finished. A program that
// went on to exit would crash that thread, and leave no dump.
static void wait_for_dump(void)
{
    struct stat before = {0}, now = {0};
    for (int waited = 0; core_owner == getpid() && waited < LONGEST_DUMP_SECONDS; waited++) {
        stat(core_path, &before);
        sleep(1);
        if (stat(core_path, &now) != 0 || now.st_size == before.st_size)
            break;
    }
}

// The runtime has registered its own handler by now, so this one runs before it.
static void after_new_context(struct observed_call *observed)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;
    if (observed->call.succeeded && core_owner && !atomic_flag_test_and_set(&is_done))
        atexit(wait_for_dump);
}

static void after_init(struct observed_call *observed)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;
    if (!observed->call.succeeded || atomic_flag_test_and_set(&is_done))
        return;
    notes_post(&(struct note){NOTE_INIT,
                              {{KEY_STACK_ID, .number = observed_stack(observed)},
                               {"pid", .number = (uint64_t)getpid()}}});
    const char *why_not = session_settings()->faults == FAULTS_CORE ? ask_for_cores() : NULL;
    if (why_not)
        message_print("CUTRACE_FAULTS=core has no effect, because %s", why_not);
}

// A runtime calls cuInit as soon as it has looked its functions up, unless it refuses the driver.
static void after_look_up(struct observed_call *observed)
{
    static _Atomic unsigned asked;
    if (observed->call.succeeded &&
        strcmp(as_pointer(observed->call.words[0]), api_functions[API_cuInit].name) == 0 &&
        asked++ < MOST_LOADERS)
        notes_post(
            &(struct note){NOTE_LOADER, {{KEY_STACK_ID, .number = observed_stack(observed)}}});
}

static const struct observer *observer_for(const struct api_function *function)
{
    if (function->base == API_cuGetProcAddress)
        return OBSERVER(.after = after_look_up);
    if ((function->base == API_cuDevicePrimaryCtxRetain || function->base == API_cuCtxCreate) &&
        session_settings()->faults == FAULTS_CORE)
        return OBSERVER(.after = after_new_context);
    return function->base == API_cuInit ? OBSERVER(.after = after_init) : NULL;
}

const struct source faults_source = {.observer_for = observer_for, .admits = source_has_recording};
