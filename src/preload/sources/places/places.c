#include "preload/sources/places/places.h"

#include "base/os/clock.h"
#include "base/os/shield.h"
#include "preload/budget/budget.h"
#include "preload/session/session.h"
#include "preload/sources/backward/backward.h"
#include "preload/sources/cupti/cupti.h"
#include "preload/sources/places/shapes.h"
#include "preload/sources/timing/gate.h"

enum {
    // After each operation of a burst. A loop that polls must not use them all.
    MOST_COMPANIONS = 16,
    COMPANIONS_IN_A_QUERY = 6,
    // A shape's first round may hold compiling and tuning, so it is the second that shows a period.
    LAUNCHES_TO_LEARN = 3,
    MOST_NEW_LAUNCHES = LAUNCHES_TO_LEARN * BUDGET_FREE_OPERATIONS,
    PERIODS_GRANTED = 3
};

// A longer step earns enough by itself.
#define LONGEST_PERIOD_NS (500 * NS_PER_MS)

// Threads may race for one, which at worst gives a shape a launch more or less.
struct new_shape {
    _Atomic uint32_t key, launches;
    _Atomic uint64_t launched_ns;
};

static struct new_shape new_shapes[1024];

static THREAD_LOCAL unsigned companions;
static THREAD_LOCAL uint64_t calls_by_effect[API_EFFECT_COUNT];
static _Atomic uint64_t new_launches;

static bool is_sampling(void)
{
    enum stacks_mode mode = session_settings()->stacks;
    return (mode == STACKS_AUTO || mode == STACKS_LAUNCH) && session_pool() &&
           schedule_is_on(&session_pool()->header.schedule);
}

static uint64_t take_stack(struct observed_call *observed)
{
    uint64_t start_ns = clock_now_ns();
    observed_stack(observed);
    return clock_now_ns() - start_ns;
}

// Backward work whose forward call is not known would only blur what other steps say of it.
uint64_t places_take_operation(struct observed_call *observed, bool is_in_burst)
{
    companions = is_in_burst ? 0 : MOST_COMPANIONS;
    enum stacks_mode mode = session_settings()->stacks;
    if (mode == STACKS_ALL || mode == STACKS_LAUNCH)
        observed_stack(observed);
    return is_in_burst && is_sampling() && !backward_lacks_forward() ? take_stack(observed) : 0;
}

bool places_admit_companion(void)
{
    if (companions >= MOST_COMPANIONS)
        return false;
    bool is_in_burst = atomic_load(&gpu_gate_is_open) && !atomic_load(&gpu_skips_left);
    companions = is_in_burst ? companions + 1 : MOST_COMPANIONS;
    return is_in_burst && is_sampling();
}

// Returns how often it has been launched. In the end it has the loop that it is in looked at.
static uint32_t follow_new_shape(uint32_t key)
{
    struct new_shape *shape = &new_shapes[key % COUNT_OF(new_shapes)];
    uint64_t now_ns = clock_now_ns(),
             period_ns = now_ns - atomic_exchange(&shape->launched_ns, now_ns);
    uint32_t launches = atomic_exchange(&shape->key, key) == key ? shape->launches + 1 : 1;
    shape->launches = launches;
    if (launches == LAUNCHES_TO_LEARN)
        cupti_ask_for_spell();
    if (launches == LAUNCHES_TO_LEARN && period_ns < LONGEST_PERIOD_NS &&
        budget_grant(now_ns + PERIODS_GRANTED * period_ns)) {
        atomic_store(&gpu_skips_left, 0);
        atomic_store(&gpu_gate_is_open, true);
    }
    return launches;
}

stack_id places_take_new_shape(struct observed_call *observed, uint32_t shape_key)
{
    bool may_look = !shield_is_up() && is_sampling();
    bool is_free = may_look && atomic_fetch_add(&new_launches, 1) < MOST_NEW_LAUNCHES;
    uint32_t launches = is_free ? follow_new_shape(shape_key) : LAUNCHES_TO_LEARN;
    if (launches >= LAUNCHES_TO_LEARN)
        atomic_fetch_or(&known_shapes[shape_key / 64], UINT64_C(1) << shape_key % 64);
    if (launches == 1)
        budget_record(COST_OF_START, take_stack(observed));
    else if (may_look && !is_free && budget_can_pay())
        budget_pay(COST_OF_STACKS, take_stack(observed));
    return observed->stack;
}

// A thread that only waits is in no burst. It gets a stack each time that its count doubles.
static void before_companion(struct observed_call *observed)
{
    uint64_t count = ++calls_by_effect[observed->call.function->effect];
    if (session_settings()->stacks == STACKS_LAUNCH &&
        effect_waits(observed->call.function->effect))
        observed_stack(observed);
    else if (places_admit_companion() || (!(count & (count - 1)) && is_sampling()))
        budget_pay(COST_OF_STACKS, take_stack(observed));
}

static void before_query(struct observed_call *observed)
{
    before_companion(observed);
    companions = (unsigned)min_u64(companions + COMPANIONS_IN_A_QUERY, MOST_COMPANIONS);
}

static const struct observer *observer_for(const struct api_function *function)
{
    enum stacks_mode mode = session_settings()->stacks;
    enum api_effect effect = function->effect;
    if (mode != STACKS_AUTO && mode != STACKS_LAUNCH)
        return NULL;
    if (effect == API_QUERIES_STREAM || effect == API_QUERIES_EVENT)
        return session_settings()->gpu == GPU_OFF
                   ? NULL
                   : OBSERVER(before_query, .gate = &gpu_gate_is_open);
    return effect_waits(effect) || effect == API_FREES ? OBSERVER(.before = before_companion)
                                                       : NULL;
}

const struct source places_source = {.observer_for = observer_for};
