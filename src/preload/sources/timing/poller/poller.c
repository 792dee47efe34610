#include "preload/sources/timing/poller/poller.h"

#include "base/message.h"
#include "base/os/clock.h"
#include "preload/driver/driver.h"
#include "preload/session/own_thread.h"
#include "preload/session/session.h"
#include "preload/sources/cupti/cupti.h"
#include "preload/sources/timing/poller/reading.h"
#include "preload/sources/timing/timing.h"
#include "preload/unwind/loader_locks.h"
#include "preload/unwind/modules.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define BUSY_NAP_NS (5 * NS_PER_MS)
#define IDLE_NAP_NS (40 * NS_PER_MS)
#define PATIENCE_NS NS_PER_SECOND
enum phase {
    STOPPED,
    STARTING,
    RUNNING,
    STOPPING,
    FINISHED
};

static struct poller {
    struct own_thread thread;
    _Atomic pid_t pid;
    _Atomic enum phase phase;
    _Atomic uint32_t requested;
    _Atomic uint32_t answered;
    _Atomic bool is_closing;
} poller;

// The program may close the driver while this thread is inside it.
static bool pin_driver(void)
{
    struct module driver = module_of_driver();
    return driver.position && loader_pin(driver.path);
}

static void run(void)
{
    prctl(PR_SET_NAME, "cutrace-gpu");
    int mode = CAPTURE_MODE_RELAXED;
    bool can_read = pin_driver() &&
                    DRIVER(cuThreadExchangeStreamCaptureMode, &mode) == CUDA_SUCCESS &&
                    session_attach_own_thread();
    for (bool should_stop = false; !should_stop;) {
        uint32_t requested = atomic_load(&poller.requested);
        bool is_asked = requested != atomic_load(&poller.answered);
        should_stop = is_asked && atomic_load(&poller.phase) >= STOPPING;
        if (can_read)
            cupti_collect(is_asked);
        bool is_busy = can_read && reading_pass(should_stop && atomic_load(&poller.is_closing));
        gpu_lock();
        gpu.is_shut_down |= !can_read;
        timing_reopen_gate(should_stop);
        gpu_unlock();
        if (should_stop && can_read)
            session_detach_thread();
        atomic_store(&poller.answered, requested);
        futex_wake(&poller.answered);
        if (!should_stop)
            futex_wait(&poller.requested, requested, is_busy ? BUSY_NAP_NS : IDLE_NAP_NS);
    }
}

static bool ask(void)
{
    uint32_t request = atomic_fetch_add(&poller.requested, 1) + 1;
    futex_wake(&poller.requested);
    for (uint64_t deadline = clock_now_ns() + PATIENCE_NS; clock_now_ns() < deadline;) {
        uint32_t answered = atomic_load(&poller.answered);
        if ((int32_t)(answered - request) >= 0)
            return true;
        futex_wait(&poller.answered, answered, IDLE_NAP_NS);
    }
    return false;
}

bool poller_is_running(void)
{
    return atomic_load(&poller.phase) == RUNNING;
}

void poller_catch_up(void)
{
    if (poller_is_running() && poller.pid == getpid())
        ask();
}

// If the poller is stuck in the driver, it is left to end by itself, and is never started again.
void poller_stop(void)
{
    enum phase running = RUNNING;
    if (poller.pid != getpid() ||
        !atomic_compare_exchange_strong(&poller.phase, &running, STOPPING))
        return;
    bool has_ended = ask();
    if (has_ended)
        pthread_join(poller.thread.id, NULL);
    atomic_store(&poller.phase, has_ended && !atomic_load(&poller.is_closing) ? STOPPED : FINISHED);
}

// Registered after cuInit, so it runs before the driver's own handler takes the events away.
static void finish_at_exit(void)
{
    if (poller.pid != getpid())
        return;
    atomic_store(&poller.is_closing, true);
    poller_stop();
    atomic_store(&poller.phase, FINISHED);
}

static bool start_if_stopped(void)
{
    enum phase phase = STOPPED;
    if (!atomic_compare_exchange_strong(&poller.phase, &phase, STARTING))
        return phase <= RUNNING;
    if (!poller.pid)
        atexit(finish_at_exit);
    poller.pid = getpid();
    bool is_started = own_thread_start(&poller.thread, run) == 0;
    if (!is_started)
        message_print(
            "not timing the device: cannot start a thread: raise the limit that `ulimit -u` shows");
    atomic_store(&poller.phase, is_started ? RUNNING : FINISHED);
    return is_started;
}

bool poller_start(void)
{
    enum phase phase = atomic_load(&poller.phase);
    if (phase != STOPPED)
        return phase <= RUNNING;
    shield_raise();
    bool is_started = start_if_stopped();
    shield_lower();
    return is_started;
}

void poller_resume(void)
{
    if (poller.pid)
        poller_start();
}

void poller_forget(void)
{
    poller = (struct poller){0};
}
