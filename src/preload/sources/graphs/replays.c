// The driver runs one executable's launches in turn, on whichever streams they are, but knows
// nothing of twins. So an event, the baton, is recorded after the launch before a sample and after
// the sample itself, and the launch that follows each waits for it.
#include "preload/sources/graphs/replays.h"

#include "preload/budget/budget.h"
#include "preload/driver/driver.h"
#include "preload/session/session.h"
#include "preload/sources/capture/capture.h"
#include "preload/sources/cupti/cupti.h"
#include "preload/sources/cupti/rivals.h"
#include "preload/sources/graphs/stamps.h"
#include "preload/sources/timing/queues.h"
#include "preload/sources/timing/timing.h"

enum {
    FIRST_SAMPLE = 3,
    // These come early, and outside the budget.
    FREE_SAMPLES = 3,
    FREE_SPACING = 4,
    // Under one launch in a hundred, so that a server's p99 stays as it is.
    SPACING = 128,
    RETRY_SPACING = 16,
    STAMP_NS = 800, // What each adds to a replay, on an H200.
    SAMPLES_ONE_IN = 2000,
    FREE_CLONED_NODES = 100000
};

static struct allowance building, cloning, mirroring;
static _Atomic uint64_t cloned_nodes;
static _Atomic uint64_t next_sample_ns; // Of working time.

void replays_stop(struct executable *executable, enum obstacle obstacle)
{
    if (executable->twin.graph)
        executable->obstacle = obstacle;
    twin_destroy(&executable->twin);
}

void replays_end(struct executable *executable)
{
    replays_stop(executable, NO_OBSTACLE);
    if (executable->baton && !executable->baton_may_be_gone)
        DRIVER(cuEventDestroy_v2, executable->baton);
}

// If the context lives on, the next launch still has to wait for the baton.
void replays_before_teardown(struct executable *executable)
{
    replays_stop(executable, OBSTACLE_CONTEXTS);
    executable->baton_may_be_gone = true;
}

static enum obstacle obstacle_around(const struct executable *executable)
{
    if (session_settings()->graphs == GRAPHS_COUNTS)
        return OBSTACLE_SETTING;
    if (rival_was_seen())
        return OBSTACLE_PROFILER;
    if (executable->was_shared)
        return OBSTACLE_THREADS;
    return queues_are_few() ? OBSTACLE_QUEUES : NO_OBSTACLE;
}

// What rules a twin out from now on.
static enum obstacle lasting_obstacle(struct executable *executable)
{
    contents_outline(&executable->contents);
    return executable->contents.obstacle ?: obstacle_around(executable);
}

static enum obstacle obstacle_to_cloning(struct executable *executable)
{
    BUFFER_FOR_EACH(const struct node, node, &executable->contents.nodes) {
        if (node->is_disabled)
            return OBSTACLE_UPDATES;
        if (node->work.context && node->work.context != executable->context)
            return OBSTACLE_CONTEXTS;
    }
    // The next update would most likely come before a sample.
    if (executable->is_updated_often && !executable->is_armed)
        return OBSTACLE_UPDATES;
    bool is_free =
        !executable->was_updated_whole &&
        atomic_fetch_add(&cloned_nodes, contents_count(&executable->contents)) < FREE_CLONED_NODES;
    return !is_free && allowance_is_spent(&cloning, clock_now_ns()) ? OBSTACLE_BUDGET : NO_OBSTACLE;
}

void replays_start(struct executable *executable, uint64_t graph)
{
    executable->next_sample = executable->next_sample ?: FIRST_SAMPLE;
    executable->is_updated_often =
        executable->updated_at && executable->launches < executable->updated_at + FREE_SPACING;
    executable->updated_at = executable->was_updated_whole ? executable->launches + 1 : 0;
    executable->obstacle = lasting_obstacle(executable) ?: obstacle_to_cloning(executable);
    if (executable->obstacle || !outline_at(executable->contents.outline)->row_count ||
        cupti_is_in_use())
        return;
    // A device is likelier to be idle now than at any launch.
    if (!executable->was_updated_whole && !capture_may_be_open())
        RELAXED(stamper_get(&(struct stamper){0}));
    uint64_t start_ns = clock_now_ns();
    executable->obstacle = twin_clone(&executable->twin, &executable->contents, graph);
    if (executable->obstacle)
        twin_destroy(&executable->twin);
    else if (!executable->was_updated_whole)
        twin_pair_nodes(&executable->twin, &executable->contents);
    if (executable->was_updated_whole || cloned_nodes >= FREE_CLONED_NODES)
        budget_charge_apart(COST_OF_GRAPHS, &cloning, start_ns);
}

// Instantiating is among the calls that could ruin another thread's capture.
static bool build(struct executable *executable, uint64_t stream)
{
    uint64_t start_ns = clock_now_ns(), context = 0;
    if (executable->twin.executable)
        return true;
    if (capture_may_be_open() || DRIVER(cuCtxGetCurrent, &context) != CUDA_SUCCESS ||
        context != executable->context)
        return false;
    if (allowance_is_spent(&building, start_ns)) {
        executable->obstacle = OBSTACLE_BUDGET;
        return false;
    }
    RELAXED(executable->obstacle = twin_build(&executable->twin, stream));
    if (executable->obstacle == OBSTACLE_DRIVER)
        replays_stop(executable, OBSTACLE_DRIVER);
    budget_charge_apart(COST_OF_GRAPHS, &building, start_ns);
    return !executable->obstacle;
}

void replays_mirror(struct executable *executable, const struct node *node,
                    const struct observed_call *observed)
{
    if (!executable->twin.graph)
        return;
    const uint64_t *words = observed->call.words;
    uint64_t copy = node && !executable->was_updated_whole
                        ? twin_copy_of(&executable->twin, &executable->contents, node)
                        : 0;
    enum obstacle obstacle = obstacle_around(executable);
    bool is_built = copy && !obstacle && build(executable, 0);
    uint64_t start_ns = clock_now_ns();
    if (!is_built || allowance_is_spent(&mirroring, start_ns) ||
        driver_call(observed_function(observed), executable->twin.executable, copy, words[2],
                    words[3]) != CUDA_SUCCESS)
        replays_stop(executable, obstacle ?: OBSTACLE_UPDATES);
    budget_charge_apart(COST_OF_GRAPHS, &mirroring, start_ns);
}

static bool is_usable(const struct executable *executable, uint64_t stream)
{
    uint64_t context = 0;
    return stream_is_free_of_capture(stream) &&
           DRIVER(cuStreamGetCtx, stream, &context) == CUDA_SUCCESS &&
           context == executable->context;
}

// Gets ready for a sample at the next launch.
static void arm(struct executable *executable, uint64_t stream)
{
    executable->next_sample = executable->launches + RETRY_SPACING;
    enum obstacle obstacle = lasting_obstacle(executable);
    if (!obstacle && executable->twin.executable && twins_lack_memory())
        obstacle = OBSTACLE_MEMORY;
    if (obstacle)
        replays_stop(executable, obstacle);
    if (obstacle || cupti_is_in_use() || !schedule_is_on(&session_pool()->header.schedule) ||
        (executable->samples >= FREE_SAMPLES && budget_worked_ns() < next_sample_ns))
        return;
    if (!is_usable(executable, stream)) {
        executable->obstacle = OBSTACLE_CONTEXTS;
        return;
    }
    executable->is_armed = (executable->baton || DRIVER(cuEventCreate, &executable->baton,
                                                        EVENT_WITHOUT_TIME) == CUDA_SUCCESS) &&
                           DRIVER(cuEventRecord, executable->baton, stream) == CUDA_SUCCESS;
}

static bool take_sample(struct executable *executable, struct observed_call *observed)
{
    uint64_t stream = call_stream(&observed->call);
    executable->must_be_waited_for = true;
    if (!executable->twin.graph || lasting_obstacle(executable) || !is_usable(executable, stream) ||
        !build(executable, stream) || !twin_prepare(&executable->twin, &executable->contents) ||
        DRIVER(cuStreamWaitEvent, stream, executable->baton, 0) != CUDA_SUCCESS ||
        !timing_before_twin(observed, executable->twin.marks))
        return false;
    observed->forwarded[0] = executable->twin.executable;
    executable->obstacle = NO_OBSTACLE;
    budget_record(COST_OF_GRAPHS, contents_count(&executable->contents) * STAMP_NS);
    bool is_free = ++executable->samples < FREE_SAMPLES;
    executable->next_sample = executable->launches + (is_free ? FREE_SPACING : SPACING);
    if (!is_free)
        next_sample_ns =
            budget_worked_ns() + contents_count(&executable->contents) * STAMP_NS * SAMPLES_ONE_IN;
    return true;
}

bool replays_before_launch(struct executable *executable, struct observed_call *observed)
{
    if (++executable->launches == FIRST_SAMPLE)
        cupti_ask_for_spell();
    uint64_t stream = call_stream(&observed->call);
    if (executable->has_twin_in_flight && stream_is_free_of_capture(stream))
        DRIVER(cuStreamWaitEvent, stream, executable->baton, 0);
    bool is_armed = executable->is_armed;
    executable->is_armed = false;
    return is_armed && take_sample(executable, observed);
}

static void after_sample(struct executable *executable, struct observed_call *observed)
{
    uint64_t stream = call_stream(&observed->call);
    timing_after(observed);
    if (!observed->call.succeeded) {
        replays_stop(executable, OBSTACLE_DRIVER);
        observed->result = (uint32_t)driver_call(observed_function(observed), executable->handle,
                                                 observed->call.words[1], 0, 0);
        observed->call.succeeded = observed->result == CUDA_SUCCESS;
        return;
    }
    executable->has_twin_in_flight =
        DRIVER(cuEventRecord, executable->baton, stream) == CUDA_SUCCESS;
    if (executable->samples >= FREE_SAMPLES && twins_are_crowded())
        replays_stop(executable, NO_OBSTACLE);
}

void replays_after_launch(struct executable *executable, struct observed_call *observed)
{
    if (observed->forwarded[0] != observed->call.words[0]) {
        after_sample(executable, observed);
    } else if (observed->call.succeeded && !call_was_captured(&observed->call)) {
        executable->has_twin_in_flight = false;
        if ((executable->twin.graph || executable->is_updated_often) &&
            executable->launches + 1 >= executable->next_sample)
            arm(executable, call_stream(&observed->call));
    }
    executable->must_be_waited_for = executable->has_twin_in_flight;
}
