// The life of this process's recording: its settings, its start at the first call, its threads,
// forks and end. Any of the program's threads may call these.
#pragma once

#include "base/settings/settings.h"
#include "pool/pool.h"

// Reads the environment and the working folder, before the program can change them.
// It makes no thread, file or output, and only the first call does anything.
void session_prepare(void);
const struct settings *session_settings(void);
// NULL until the first call, or if recording could not start.
struct pool *session_pool(void);

// Whether the first call has found that there will be no recording.
bool session_is_untraced(void);
// Whether this process has a rank that CUTRACE_RANKS leaves out. One with none may yet get one.
bool session_leaves_rank_out(void);

// Gives the calling thread a queue, and starts the recording if need be.
bool session_attach_thread(void);
// The same for a thread of cutrace's own, which does not keep the writer alive.
bool session_attach_own_thread(void);
void session_detach_thread(void);

// Starts or ends a recording period. Before the first call, it decides how the recording starts.
void session_set_recording(bool is_on);
// Puts everything so far in the file. False if there is no recording.
bool session_flush(void);

// These put everything so far in the file. They take no lock, so a signal handler may call them.
void session_before_exec(bool (*will_succeed)(const char *), const char *program);
void session_before_exit(void);

enum attention {
    ATTENTION_TO_TROUBLE = 1, // The writer has something to say.
    ATTENTION_TO_LEAVING = 2, // The process is exiting, or about to exec.
    ATTENTION_TO_WALK = 4,    // The writer is reading some thread's stack.
};

// While any bit is set, a thread that has just recorded a call must call session_attend().
extern HIDDEN _Atomic uint8_t session_wants_attention;
void session_attend(void);

static ALWAYS_INLINE void session_attend_if_asked(void)
{
    if (UNLIKELY(atomic_load_explicit(&session_wants_attention, memory_order_relaxed)))
        session_attend();
}
