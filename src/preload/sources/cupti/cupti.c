#include "preload/sources/cupti/cupti.h"

#include "base/message.h"
#include "base/os/clock.h"
#include "preload/driver/driver.h"
#include "preload/session/own_thread.h"
#include "preload/session/session.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/cupti/activities.h"
#include "preload/sources/cupti/library.h"
#include "preload/sources/cupti/rivals.h"
#include "preload/sources/timing/poller/reading.h"
#include "preload/sources/timing/timing.h"

#include <unistd.h>

#define FLUSH_PERIOD_NS (100 * NS_PER_MS)
#define SPELL_NS (250 * NS_PER_MS)
// The host may be far ahead of the device when a spell ends.
#define LONGEST_DRAIN_NS NS_PER_SECOND
// Launches of graphs wait while CUPTI comes or goes. The second limit is for when it hangs in that.
#define LONGEST_PAUSE_NS NS_PER_SECOND
#define LONGEST_HOLD_NS (5 * NS_PER_SECOND)
// Rests double from the one to the other.
#define SHORTEST_REST_NS (500 * NS_PER_MS)
#define LONGEST_REST_NS (30 * NS_PER_SECOND)
enum {
    MOST_ASKED_SPELLS = 32,
    // Before it, finalizing CUPTI can break a program that uses graphs.
    OLDEST_DRIVER_TO_FINALIZE = 12060
};

enum phase {
    UNUSED,
    ACTIVE,
    DRAINING,
    RESTING
};

static _Atomic enum phase phase;
static _Atomic bool is_spell_asked_for;
static _Atomic uint64_t first_operation_ns, newest_expected;
static _Atomic pid_t user;
static _Atomic unsigned launching_graphs;
static _Atomic bool has_launched_graphs;
static _Atomic uint64_t held_until_ns;

// The poller's.
static struct {
    uint64_t flushed_ns, changed_ns, rest_ns, retry_ns;
    uint64_t newest_seen;
    unsigned asked;
} spells;

bool cupti_is_in_use(void)
{
    return atomic_load(&phase) != UNUSED;
}

bool cupti_is_active(void)
{
    return atomic_load(&phase) == ACTIVE;
}

static bool is_sampled(void)
{
    return session_settings()->gpu == GPU_CUPTI_SAMPLED;
}

void cupti_expect(const struct operation *operation)
{
    if (operation->work.kind == WORK_EVENT)
        return;
    activities_expect(operation);
    first_operation_ns = first_operation_ns ?: operation->began_ns;
    newest_expected = operation->number;
}

void cupti_ask_for_spell(void)
{
    is_spell_asked_for = true;
}

// What comes next is no part of the same stretch of measured time.
static void change_phase(enum phase from, enum phase to)
{
    gpu_lock();
    if (atomic_compare_exchange_strong(&phase, &from, to)) {
        gpu.burst += is_sampled() && from == ACTIVE;
        first_operation_ns = 0;
        timing_reopen_gate(true);
    }
    gpu_unlock();
}

static const char *fallback(void)
{
    return is_sampled() ? "timing by events instead" : "timing every operation by events instead";
}

void cupti_give_way(void)
{
    if (user != getpid() || !cupti_is_in_use())
        return;
    for (enum phase from = ACTIVE; cupti_is_in_use(); from = phase)
        change_phase(from, UNUSED);
    library_leave();
    message_print("the program is starting a profiler, so cutrace has let go of CUPTI (%s)",
                  fallback());
}

static void start_if_asked(struct observed_call *observed)
{
    static atomic_flag was_tried = ATOMIC_FLAG_INIT;
    if ((session_settings()->gpu != GPU_CUPTI && !is_sampled()) || !observed->call.succeeded ||
        atomic_flag_test_and_set(&was_tried))
        return;
    int version = 0, error = 0;
    DRIVER(cuDriverGetVersion, &version);
    user = getpid();
    if (rival_was_seen())
        library_leave();
    if (is_sampled() && version < OLDEST_DRIVER_TO_FINALIZE)
        message_print("CUPTI cannot be stopped safely before CUDA 12.6: update the driver, or set "
                      "CUTRACE_GPU=cupti (%s)",
                      fallback());
    else if (!activities_prepare() || !library_load())
        message_print("cannot load libcupti.so: add its folder to LD_LIBRARY_PATH (%s)",
                      fallback());
    else if ((error = library_attach()))
        message_print("CUPTI is taken or unusable (its error %d): stop any other profiler (%s)",
                      error, fallback());
    else
        change_phase(UNUSED, ACTIVE);
}

static bool is_rest_over(uint64_t now_ns)
{
    uint64_t rested_ns = now_ns - spells.changed_ns;
    bool is_asked = is_spell_asked_for && spells.asked < MOST_ASKED_SPELLS;
    if (rested_ns < (is_asked ? SHORTEST_REST_NS : spells.rest_ns) ||
        !schedule_is_on(&session_pool()->header.schedule))
        return false;
    spells.asked += rested_ns < spells.rest_ns;
    spells.rest_ns = rested_ns < spells.rest_ns ? 0 : spells.rest_ns;
    is_spell_asked_for = false;
    return true;
}

static void before_graph_launch(struct observed_call *observed)
{
    (void)observed;
    has_launched_graphs = true;
    for (launching_graphs++; held_until_ns && clock_now_ns() < held_until_ns; launching_graphs++) {
        launching_graphs--;
        nap_briefly();
    }
}

static void after_graph_launch(struct observed_call *observed)
{
    (void)observed;
    launching_graphs--;
}

// CUPTI has a graph write to memory of its own, so a replay that outlives it faults on the device.
// False if graphs could not be brought to rest. Either way, let go of them afterwards.
static bool hold_graphs(bool must_have_finished)
{
    uint64_t end_ns = clock_now_ns() + LONGEST_PAUSE_NS;
    held_until_ns = end_ns + LONGEST_HOLD_NS;
    while (launching_graphs && clock_now_ns() < end_ns)
        nap_briefly();
    return !launching_graphs && !capture_may_be_open() &&
           (!must_have_finished || !has_launched_graphs || reading_await_queued_work(end_ns));
}

static enum phase end_spell(void)
{
    spells.rest_ns = min_u64(max_u64(2 * spells.rest_ns, SHORTEST_REST_NS), LONGEST_REST_NS);
    if (!hold_graphs(true)) {
        spells.retry_ns = clock_now_ns() + LONGEST_REST_NS;
        return DRAINING;
    }
    library_stop();
    activities_emit(true);
    library_finalize();
    return RESTING;
}

// Neither attaching nor finalizing is known to leave a capture whole.
static void move_on(uint64_t now_ns)
{
    enum phase from = phase, to = from;
    uint64_t first_ns = first_operation_ns;
    if (from == ACTIVE && first_ns && now_ns >= first_ns + SPELL_NS) {
        to = DRAINING;
    } else if (from == DRAINING && !capture_may_be_open() && now_ns >= spells.retry_ns &&
               (spells.newest_seen >= newest_expected ||
                now_ns - spells.changed_ns > LONGEST_DRAIN_NS)) {
        to = end_spell();
    } else if (from == RESTING && !capture_may_be_open() && is_rest_over(now_ns) &&
               hold_graphs(false)) {
        to = library_attach() ? UNUSED : ACTIVE;
    }
    held_until_ns = 0;
    if (to != from) {
        spells.changed_ns = clock_now_ns();
        change_phase(from, to);
    }
}

void cupti_collect(bool is_urgent)
{
    if (!user)
        return;
    uint64_t now_ns = clock_now_ns();
    if (is_urgent || phase == DRAINING || now_ns - spells.flushed_ns >= FLUSH_PERIOD_NS) {
        library_flush(is_urgent);
        spells.flushed_ns = clock_now_ns();
    }
    if (is_sampled() && !is_urgent)
        move_on(now_ns);
    spells.newest_seen = max_u64(spells.newest_seen, activities_emit(is_sampled()));
}

static const struct observer *observer_for(const struct api_function *function)
{
    if (function->base == API_cuGraphLaunch && is_sampled())
        return OBSERVER(before_graph_launch, .after = after_graph_launch);
    return function->base == API_cuInit ? OBSERVER(.after = start_if_asked) : NULL;
}

const struct source cupti_source = {.observer_for = observer_for, .admits = timing_admits_thread};
