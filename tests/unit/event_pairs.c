// Kernels' lengths from their events, where the host only just keeps the stream fed.
#include "../programs/scenario.h"
#include "preload/sources/timing/event_pair.h"

// In nanoseconds. The host's times and `reached` count from its recording of the start event.
struct reading {
    int64_t since_last, returned, reached, pair;
};

// Recorded on an H100, where CUPTI reads this kernel as KERNEL_NS. The first two find it idle.
static const struct reading host_ahead[] = {
    {22490, 21247, 2705, 26399}, {42629, 3420, 2669, 8415}, {9886, 3886, 2765, 8832},
    {12705, 3974, 2668, 9056},   {8106, 2995, 5347, 6111},  {8926, 3418, 3749, 7327},
    {7110, 3122, 6206, 6912},    {6674, 4152, 7980, 6368},  {7760, 3329, 7805, 5983},
    {8868, 4504, 6937, 6047},    {8057, 4156, 7328, 6144},  {7760, 3475, 7183, 6016},
    {8913, 4522, 5503, 6879},    {8244, 4034, 6314, 6144},  {7535, 4384, 6589, 6271},
    {7926, 4253, 6694, 6111},    {9805, 3530, 4249, 7071},  {7028, 4236, 5542, 6527},
    {7763, 3827, 6163, 6111},    {9748, 3728, 3742, 7776},  {69164, 5417, 2769, 10176},
    {9457, 4457, 4802, 7263},    {11630, 4536, 2675, 9824}, {8041, 3848, 6153, 6560}};
static const struct reading host_behind[] = {
    {25251, 24261, 3117, 30368}, {56527, 3691, 2781, 9088},  {8946, 15789, 4236, 19455},
    {27939, 4952, 3081, 10143},  {10775, 5516, 3730, 9983},  {10805, 3746, 4221, 7743},
    {8640, 4043, 4636, 7648},    {11251, 3019, 3211, 8191},  {8446, 4062, 4267, 8000},
    {8934, 3844, 4646, 7360},    {9357, 3967, 3960, 8128},   {9499, 3784, 3901, 8224},
    {9017, 4156, 4421, 8000},    {9371, 3468, 4329, 7168},   {9230, 3834, 3580, 8480},
    {8847, 4427, 4525, 7872},    {11024, 4146, 3070, 9503},  {10074, 3808, 3810, 8000},
    {8728, 4008, 4395, 7807},    {9496, 3709, 4020, 8063},   {8961, 6402, 4433, 9920},
    {11696, 4920, 3970, 9119},   {12566, 5169, 3084, 10367}, {10679, 4305, 4053, 8415}};

enum {
    KERNEL_NS = 3872,
    BOUND_NS = 2000,
    ROWS = COUNT_OF(host_ahead)
};

struct replay {
    struct device_clock clock;
    struct event_time previous;
    int64_t marked_ns, anchor_error_ns;
    uint64_t closing_ns; // The host's time to record the end event.
};

static struct replay start_replay(int64_t anchor_error_ns)
{
    return (struct replay){
        {.anchor_ns = 1}, {.anchor_ns = 1}, NS_PER_SECOND, anchor_error_ns, 1500};
}

static int64_t misreading(struct replay *replay, struct reading reading, bool follows_gap)
{
    replay->marked_ns += reading.since_last;
    struct operation operation = {.follows_gap = follows_gap,
                                  .starts_after_return = true,
                                  .marked_ns = (uint64_t)replay->marked_ns,
                                  .returned_ns = (uint64_t)(replay->marked_ns + reading.returned)};
    operation.closed_ns = operation.returned_ns + replay->closing_ns;
    uint64_t end_ns =
        (uint64_t)(replay->marked_ns + reading.reached + reading.pair + replay->anchor_error_ns);
    struct device_span span =
        event_pair_work(&replay->clock, &operation, replay->previous, end_ns, reading.pair);
    replay->previous.ns = end_ns;
    return llabs((int64_t)(span.end_ns - span.start_ns) - KERNEL_NS);
}

SCENARIO(a_barely_fed_stream_reads_right_whatever_the_anchors_error)
{
    const struct reading *runs[] = {host_ahead, host_behind};
    for (size_t run = 0; run < COUNT_OF(runs); run++) {
        for (int64_t error_ns = -4000; error_ns <= 4000; error_ns += 500) {
            struct replay replay = start_replay(error_ns);
            for (size_t i = 0; i < ROWS; i++)
                EXPECT(misreading(&replay, runs[run][i], false) < BOUND_NS);
        }
    }
}

// Its start event comes late, and long after the stream's previous event.
static void hold_up(struct replay *replay, int64_t wait_ns, bool follows_gap)
{
    misreading(replay, (struct reading){NS_PER_MS, 4000, DEVICE_LATENCY_NS + wait_ns, 7000},
               follows_gap);
}

// A launch of 6 us that is over before the stream reaches its start event.
static void expect_queued_kernel_to_read_right(struct replay *replay, int64_t wait_ns)
{
    int64_t reached = DEVICE_LATENCY_NS + wait_ns;
    int64_t since_last = (int64_t)replay->previous.ns + 1280 - reached - replay->marked_ns;
    EXPECT(misreading(replay, (struct reading){since_last, 6000, reached, 6880}, false) < 100);
}

SCENARIO(a_wait_for_other_work_is_not_taken_for_the_anchors_error)
{
    struct replay once = start_replay(0);
    hold_up(&once, 8000, false);
    expect_queued_kernel_to_read_right(&once, 7000);

    struct replay untimed = start_replay(0);
    for (int i = 0; i < 5; i++)
        hold_up(&untimed, 8000, true);
    expect_queued_kernel_to_read_right(&untimed, 7000);

    struct replay growing = start_replay(0);
    for (int i = 0; i < 50; i++)
        hold_up(&growing, i * 2000, false);
    expect_queued_kernel_to_read_right(&growing, 90000);
}

// On an idle stream, after a launch of 4 us. The start event's call went on for `tail_ns` after it
// had submitted the event.
static struct reading idle_reading(int64_t tail_ns)
{
    return (struct reading){50000, 4000, DEVICE_LATENCY_NS - tail_ns,
                            tail_ns + 4000 + KERNEL_NS + 1408};
}

SCENARIO(a_slow_hosts_time_inside_the_start_event_is_not_the_kernels)
{
    for (int64_t error_ns = -2000; error_ns <= 2000; error_ns += 1000) {
        struct replay replay = start_replay(error_ns);
        for (int i = 0; i < 8; i++)
            misreading(&replay, idle_reading(0), false);
        for (int i = 0; i < 100; i++)
            EXPECT(misreading(&replay, idle_reading(i % 2 * (i % 9 ? 600 : 18000)), false) < 10);
    }
}

SCENARIO(an_end_event_that_the_host_recorded_late_does_not_lengthen_the_kernel)
{
    struct replay replay = start_replay(0);
    for (int i = 0; i < 8; i++)
        misreading(&replay, idle_reading(0), false);
    replay.closing_ns = 60000;
    EXPECT(misreading(&replay, (struct reading){50000, 4000, DEVICE_LATENCY_NS, 64000}, false) <
           10);
    // This event did wait, so the kernel really was longer.
    EXPECT(misreading(&replay, (struct reading){200000, 4000, DEVICE_LATENCY_NS, 90000}, false) >
           80000);
}
