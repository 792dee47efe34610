#include "analysis/model/device.h"

// A device takes about this long to start work that nothing holds up.
#define START_NS UINT64_C(20000)

// A history's first columns are the causes.
enum {
    COLUMN_BUSY = CAUSE_COUNT,
    COLUMN_UNKNOWN // Not measured; or among the guesses, not recorded either.
};
_Static_assert(COLUMN_UNKNOWN + 1 == HISTORY_COLUMNS, "a history has a column for each state");

static void add_causes(uint64_t *sums, const struct causes *causes)
{
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        sums[i] += causes->ns[i];
}

static void start_at(struct device *device, uint64_t time_ns)
{
    if (!device->until_ns)
        device->first_ns = device->until_ns = time_ns;
}

static void charge(struct device *device, uint64_t time_ns, size_t column)
{
    history_extend(&device->measured, device->until_ns, time_ns)[column] +=
        time_ns - device->until_ns;
    device->until_ns = time_ns;
}

static void charge_idle(struct device *device, uint64_t time_ns, struct causes causes)
{
    add_causes(history_extend(&device->measured, device->until_ns, time_ns), &causes);
    device->until_ns = time_ns;
}

// False if nothing before that time is left to account for.
static bool pass_gap(struct device *device, uint64_t time_ns)
{
    uint64_t end_ns = min_u64(device->gap_until_ns, time_ns);
    if (device->until_ns && device->until_ns < end_ns)
        charge(device, end_ns, COLUMN_UNKNOWN);
    return device->until_ns && device->until_ns < time_ns;
}

uint64_t device_take_launch(struct device *device, const struct host_thread *thread,
                            uint64_t time_ns, enum cause hold_up)
{
    bool ends_gap = device->queued++ <= 0 && pass_gap(device, time_ns);
    if (device->queued == 1 || hold_up != CAUSE_LAUNCHING)
        device->hold_up = hold_up;
    if (!ends_gap)
        return 0;
    struct causes causes = host_split(thread, device->until_ns, time_ns);
    charge_idle(device, time_ns, causes);
    return causes.ns[CAUSE_ELSEWHERE];
}

static struct causes explain_delay(struct device *device, uint64_t time_ns)
{
    struct causes causes = {{0}};
    uint64_t from_ns = max_u64(device->callback_from_ns, device->until_ns);
    uint64_t to_ns = min_u64(device->callback_until_ns, time_ns);
    causes.ns[CAUSE_CALLBACK] = to_ns - min_u64(from_ns, to_ns);
    uint64_t rest_ns = time_ns - device->until_ns - causes.ns[CAUSE_CALLBACK];
    enum cause cause = causes.ns[CAUSE_CALLBACK] ? CAUSE_CALLBACK : device->hold_up;
    causes.ns[rest_ns < START_NS ? CAUSE_LAUNCHING : cause] += rest_ns;
    if (rest_ns >= START_NS)
        device->hold_up = CAUSE_LAUNCHING;
    return causes;
}

void device_take_work(struct device *device, const struct event *work)
{
    if (pass_gap(device, work->time_ns))
        charge_idle(device, work->time_ns, explain_delay(device, work->time_ns));
    device->queued -= work->tid && device->queued > 0;
    device->has_open_gap = false;
    start_at(device, work->time_ns);
    if (work->end_ns > device->until_ns)
        charge(device, work->end_ns, COLUMN_BUSY);
}

// A gap starts where timed work ended, so any moment between the two is not worth naming.
void device_take_gap(struct device *device, uint64_t from_ns, uint64_t to_ns)
{
    start_at(device, from_ns);
    device->has_open_gap = false;
    device->gap_from_ns = from_ns;
    device->gap_until_ns = max_u64(device->gap_until_ns, to_ns);
}

// A gap is written when it ends, so a segment or a killed process lacks its last.
void device_take_untimed_launch(struct device *device, uint64_t time_ns)
{
    if (LIKELY(time_ns <= device->gap_until_ns) || device->queued > 0 || time_ns < device->until_ns)
        return;
    start_at(device, time_ns);
    device->gap_from_ns = device->until_ns;
    device->gap_until_ns = time_ns;
    device->has_open_gap = true;
}

void device_take_callback(struct device *device, const struct event *callback)
{
    if (device->callback_until_ns <= device->until_ns)
        device->callback_from_ns = callback->time_ns;
    device->callback_until_ns = max_u64(device->callback_until_ns, callback->end_ns);
}

uint64_t device_guess_idle(struct device *device, const struct host_thread *thread,
                           uint64_t from_ns, uint64_t to_ns)
{
    from_ns = max_u64(from_ns, device->gap_from_ns);
    to_ns = min_u64(to_ns, device->gap_until_ns);
    if (from_ns >= to_ns)
        return 0;
    struct causes causes = host_split(thread, from_ns, to_ns);
    add_causes(history_extend(&device->guessed_idle, from_ns, to_ns), &causes);
    return causes.ns[CAUSE_ELSEWHERE];
}

void device_guess_busy(struct device *device, uint64_t from_ns, uint64_t to_ns)
{
    history_extend(&device->guessed_busy, from_ns, to_ns)[COLUMN_BUSY] += to_ns - from_ns;
}

void device_take_blind_time(struct device *device, uint64_t from_ns, uint64_t to_ns)
{
    from_ns = max_u64(from_ns, device->gap_from_ns);
    to_ns = min_u64(to_ns, device->gap_until_ns);
    if (from_ns < to_ns)
        history_extend(&device->guessed_idle, from_ns, to_ns)[COLUMN_UNKNOWN] += to_ns - from_ns;
}

void device_finish(struct device *device, uint64_t last_work_ns)
{
    device->gap_until_ns =
        device->has_open_gap ? max_u64(device->gap_until_ns, last_work_ns) : device->gap_until_ns;
    pass_gap(device, last_work_ns);
}

void device_thin(struct device *device, size_t most_samples)
{
    history_thin(&device->measured, most_samples);
    history_thin(&device->guessed_idle, most_samples);
    history_thin(&device->guessed_busy, most_samples);
}

void device_free(struct device *device)
{
    buffer_free(&device->measured.samples);
    buffer_free(&device->guessed_idle.samples);
    buffer_free(&device->guessed_busy.samples);
}

uint64_t device_guessed_busy_ns(const struct device *device, uint64_t from_ns, uint64_t to_ns)
{
    return history_between(&device->guessed_busy, max_u64(from_ns, device->first_ns),
                           min_u64(to_ns, device->until_ns))
        .sums[COLUMN_BUSY];
}

static uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
    return whole ? (uint64_t)((__uint128_t)amount * part / whole) : 0;
}

// The busy time comes from the counts and the final means. The model only says when it was.
static uint64_t estimate_busy_ns(const struct device *device, uint64_t from_ns, uint64_t to_ns,
                                 uint64_t unmeasured_ns)
{
    uint64_t all_guessed_ns = device_guessed_busy_ns(device, 0, UINT64_MAX);
    return all_guessed_ns ? share_of(device->untimed_busy_ns,
                                     device_guessed_busy_ns(device, from_ns, to_ns), all_guessed_ns)
                          : share_of(device->untimed_busy_ns, unmeasured_ns,
                                     device->measured.latest.sums[COLUMN_UNKNOWN]);
}

struct device_usage device_usage_between(const struct device *device, uint64_t from_ns,
                                         uint64_t to_ns)
{
    from_ns = max_u64(from_ns, device->first_ns);
    to_ns = min_u64(to_ns, device->until_ns);
    if (from_ns >= to_ns)
        return (struct device_usage){0};
    struct history_sample measured = history_between(&device->measured, from_ns, to_ns),
                          guessed = history_between(&device->guessed_idle, from_ns, to_ns);
    struct device_usage usage = {.measured.busy_ns = measured.sums[COLUMN_BUSY],
                                 .unmeasured_ns = measured.sums[COLUMN_UNKNOWN]};
    uint64_t weight = 0;
    for (size_t i = 0; i < CAUSE_COUNT; i++) {
        usage.measured.idle.ns[i] = measured.sums[i];
        weight += guessed.sums[i];
    }
    usage.span_ns =
        usage.measured.busy_ns + causes_total(&usage.measured.idle) + usage.unmeasured_ns;

    uint64_t left_ns =
        usage.unmeasured_ns - min_u64(usage.unmeasured_ns, guessed.sums[COLUMN_UNKNOWN]);
    usage.estimated.busy_ns =
        min_u64(left_ns, estimate_busy_ns(device, from_ns, to_ns, usage.unmeasured_ns));
    left_ns = device->has_every_call ? left_ns - usage.estimated.busy_ns : 0;
    for (size_t i = 0; i < CAUSE_COUNT; i++) {
        usage.estimated.idle.ns[i] = share_of(left_ns, guessed.sums[i], weight);
        left_ns -= usage.estimated.idle.ns[i];
        weight -= guessed.sums[i];
    }
    usage.estimated.idle.ns[CAUSE_LAUNCHING] += left_ns;
    return usage;
}

void device_usage_add(struct device_usage *sum, const struct device_usage *more)
{
    sum->span_ns += more->span_ns;
    sum->unmeasured_ns += more->unmeasured_ns;
    sum->measured.busy_ns += more->measured.busy_ns;
    sum->estimated.busy_ns += more->estimated.busy_ns;
    causes_add(&sum->measured.idle, &more->measured.idle);
    causes_add(&sum->estimated.idle, &more->estimated.idle);
}
