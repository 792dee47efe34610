// Samples the program's threads from the writer thread, mainly while none of them keeps a device
// fed. It sends no signal, takes no lock of theirs, and uses none of their descriptors.
#include "base/memory.h"
#include "encode/encoder.h"
#include "preload/budget/budget.h"
#include "preload/sources/host/python_threads.h"
#include "preload/sources/host/tasks.h"
#include "preload/sources/source.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PERIOD_NS (10 * NS_PER_MS)
#define LONGEST_PERIOD_NS (60 * NS_PER_SECOND)
// A process that is this quiet may hang, and is sampled even if it has never worked or recorded.
#define STALLED_NS NS_PER_SECOND
#define REFRESH_NS NS_PER_SECOND
// A thread that queued work this recently is about to queue more.
#define FEEDING_NS (NS_PER_MS / 4)

enum {
    MOST_THREADS = 128,
    CORE_ONE_IN = 50,   // Its share of one core, at the most.
    FEEDING_ONE_IN = 8, // Of the moments at which a device is being fed.
    QUIET_ONE_IN = 16,  // The period grows with a pause, so a hang does not fill the disk.
    // What the job is taken to lose of a sample's time, through the caches and locks they share.
    PAID_ONE_IN = 16
};

struct sampled_thread {
    struct thread_sample sample;
    uint64_t python_state;
    bool calls_cuda;
    struct task_times times, lately;
    struct task_state task;
    double unshown_waits; // For a core, in samples.
    uint64_t named_ns, written_ns;
};

struct thread_list {
    size_t count;
    struct sampled_thread each[MOST_THREADS];
};

static struct sampler {
    int tid; // Of the writer. A later one has another table of descriptors.
    bool can_copy;
    uint64_t due_ns, sampled_ns, worked_until_ns, ticks;
    uint64_t rested_ns;  // When its share of a core will have paid for the samples so far.
    uint64_t program_ns; // The processor time of all other threads.
    bool is_program_quiet;
    struct thread_list lists[2], *threads, *earlier;
    struct python_reader python;
} * sampler;

static uint64_t processor_ns(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static struct sampled_thread *find(struct thread_list *list, int tid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->each[i].sample.tid == tid)
            return &list->each[i];
    return NULL;
}

// NULL if there are too many.
static struct sampled_thread *enlist(int tid)
{
    struct thread_list *list = sampler->threads;
    struct sampled_thread *thread = find(list, tid);
    if (thread || list->count == MOST_THREADS)
        return thread;
    const struct sampled_thread *earlier = find(sampler->earlier, tid);
    thread = &list->each[list->count++];
    *thread = earlier ? *earlier : (struct sampled_thread){.sample.tid = tid};
    thread->python_state = thread->calls_cuda = 0;
    return thread;
}

static void list_threads(const struct encoder *encoder)
{
    sampler->earlier = sampler->threads;
    sampler->threads = &sampler->lists[sampler->threads == sampler->lists];
    sampler->threads->count = 0;
    enlist(encoder->pool->header.pid)->calls_cuda = true;
    BUFFER_FOR_EACH(const struct call_track, track, &encoder->tracks) {
        // A callback may be waiting for the GIL, and has no Python frame until it gets that.
        bool is_callback = track->depth && open_record(&track->open[0])->kind == RECORD_CALLBACK;
        bool is_working =
            track->serial && !track->has_ended && (track->worked_until_ns || is_callback);
        struct sampled_thread *thread = is_working ? enlist(track->tid) : NULL;
        if (thread)
            thread->calls_cuda = true;
    }
    struct python_thread found[MOST_THREADS];
    size_t count = sampler->python.interpreter
                       ? python_list_threads(&sampler->python, found, MOST_THREADS)
                       : 0;
    while (count-- > 0) {
        struct sampled_thread *thread = enlist(found[count].tid);
        if (thread)
            thread->python_state = found[count].state;
    }
}

// The kernel says "running" also of a thread that waits for a core, but counts both times. So the
// running samples are marked in the proportion that those had lately.
static bool waits_for_core(struct sampled_thread *thread, struct task_times times)
{
    struct task_times *lately = &thread->lately,
                      before = thread->times.turns ? thread->times : times;
    lately->run_ns += times.run_ns - before.run_ns - lately->run_ns / 4;
    lately->wait_ns += times.wait_ns - before.wait_ns - lately->wait_ns / 4;
    if (thread->task.state != THREAD_RUNNING)
        return false;
    thread->unshown_waits +=
        (double)lately->wait_ns / (double)max_u64(lately->run_ns + lately->wait_ns, 1);
    bool waits = thread->unshown_waits >= 0.5;
    thread->unshown_waits -= waits;
    return waits;
}

static void look_at(struct sampled_thread *thread, const struct gil *gil, uint64_t now_ns, int pid)
{
    struct thread_sample *sample = &thread->sample;
    struct task_times times = task_times(sample->tid);
    bool has_slept = times.turns && thread->task.state != THREAD_RUNNING &&
                     times.turns == thread->times.turns && times.run_ns == thread->times.run_ns;
    bool is_stale = now_ns - thread->named_ns > REFRESH_NS;
    uint64_t root = 0;
    if (!has_slept || is_stale || (thread->python_state && !sample->stack)) {
        thread->task = task_state(sample->tid);
        sample->stack = thread->python_state
                            ? python_sample_stack(&sampler->python, thread->python_state, &root)
                            : 0;
    }
    if (is_stale) {
        name_id name = root ? python_thread_name(&sampler->python, root) : 0;
        bool is_main = thread->python_state && sample->tid == pid;
        sample->name = name ?: (is_main ? names_add("MainThread") : task_name(sample->tid));
        thread->named_ns = root || !thread->python_state ? now_ns : 0;
    }
    sample->holds_gil = thread->python_state && gil->holder == thread->python_state;
    sample->state = thread->task.state;
    if (waits_for_core(thread, times))
        sample->state = THREAD_WANTS_CORE;
    else if (thread->task.futex >= gil->start && thread->task.futex < gil->end)
        sample->state = THREAD_WANTS_GIL;
    else if (sample->holds_gil && gil->is_collecting)
        sample->state = THREAD_COLLECTING;
    // A native server's threads wait for each other, and no frames say so. But none of them works.
    else if (thread->task.futex && !sampler->python.interpreter && sampler->is_program_quiet)
        sample->state = THREAD_WANTS_INPUT;
    thread->times = times;
}

// A reader needs no other threads than those that may be what a device waits for.
static bool is_worth_writing(const struct sampled_thread *thread, struct thread_sample before,
                             uint64_t now_ns)
{
    const struct thread_sample *sample = &thread->sample;
    if (thread->python_state && !sample->stack)
        return false;
    bool is_asleep = sample->state == THREAD_SLEEPING || sample->state == THREAD_WANTS_INPUT;
    return thread->calls_cuda || sample->holds_gil || !is_asleep || sample->stack != before.stack ||
           sample->state != before.state || now_ns - thread->written_ns > REFRESH_NS;
}

static void take_samples(struct encoder *encoder, uint64_t now_ns)
{
    const struct interpreter *interpreter = sampler->can_copy ? python_interpreter() : NULL;
    bool is_readable = interpreter && atomic_load(interpreter->is_proven);
    sampler->python.interpreter = is_readable ? interpreter : NULL;
    uint64_t program_ns =
        processor_ns(CLOCK_PROCESS_CPUTIME_ID) - processor_ns(CLOCK_THREAD_CPUTIME_ID);
    sampler->is_program_quiet =
        (int64_t)(program_ns - sampler->program_ns) < (int64_t)(now_ns - sampler->sampled_ns) / 4;
    sampler->program_ns = program_ns;
    list_threads(encoder);
    struct gil gil = is_readable ? python_read_gil(&sampler->python) : (struct gil){0};
    struct thread_list *list = sampler->threads;
    for (struct sampled_thread *thread = list->each; thread < list->each + list->count; thread++) {
        struct thread_sample before = thread->sample;
        look_at(thread, &gil, now_ns, encoder->pool->header.pid);
        if (!is_worth_writing(thread, before, now_ns))
            continue;
        thread->written_ns = now_ns;
        encode_sample(encoder, &thread->sample, now_ns);
    }
    sampler->sampled_ns = now_ns;
}

// It also notes when any thread last worked.
static bool is_device_fed(const struct encoder *encoder)
{
    bool is_waiting = false;
    BUFFER_FOR_EACH(const struct call_track, track, &encoder->tracks) {
        const struct record *call = track->depth ? open_record(&track->open[0]) : NULL;
        enum api_effect effect =
            call && call->kind == RECORD_BEGIN && call->function < API_FUNCTION_COUNT
                ? api_functions[call->function].effect
                : API_NO_EFFECT;
        is_waiting |= track->serial && (effect_waits(effect) || effect_enqueues_work(effect));
        sampler->worked_until_ns = max_u64(sampler->worked_until_ns, track->worked_until_ns);
    }
    return is_waiting || sampler->worked_until_ns + FEEDING_NS > encoder->clock.latest.ns;
}

static bool prepare(const struct encoder *encoder)
{
    int tid = (int)syscall(SYS_gettid);
    if (!sampler && (sampler = memory_zeroed(sizeof *sampler)))
        sampler->threads = sampler->lists;
    if (sampler && sampler->tid != tid) {
        sampler->tid = tid;
        sampler->worked_until_ns = encoder->clock.latest.ns;
        sampler->can_copy = copier_open(&sampler->python.copier);
    }
    return sampler;
}

static uint64_t sample_if_due(struct encoder *encoder)
{
    const struct ring_header *header = &encoder->pool->header;
    if (header->settings.host == HOST_OFF || !prepare(encoder))
        return UINT64_MAX;
    uint64_t now_ns = clock_now_ns(), worked_until_ns = sampler->worked_until_ns;
    bool is_fed = is_device_fed(encoder);
    if (sampler->worked_until_ns > worked_until_ns)
        sampler->due_ns =
            min_u64(sampler->due_ns, max_u64(sampler->rested_ns, worked_until_ns + 2 * PERIOD_NS));
    if (now_ns < sampler->due_ns)
        return sampler->due_ns - now_ns;

    // The period is random, so that it keeps step with no loop.
    uint64_t luck = hash_integer(hash_integer(++sampler->ticks) + now_ns), cost_ns = 0;
    uint64_t quiet_ns = now_ns - min_u64(now_ns, sampler->worked_until_ns);
    bool is_recording = schedule_is_on(&header->schedule),
         is_working = is_recording && encoder->done.operations;
    if (quiet_ns >= STALLED_NS || (is_working && (!is_fed || luck % FEEDING_ONE_IN == 0))) {
        uint64_t start_ns = processor_ns(CLOCK_THREAD_CPUTIME_ID);
        take_samples(encoder, now_ns);
        cost_ns = processor_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
        budget_pay(COST_OF_SAMPLES, is_fed ? cost_ns / PAID_ONE_IN : 0);
    }
    uint64_t period_ns =
        min_u64(max_u64(is_recording ? PERIOD_NS : STALLED_NS / 4, quiet_ns / QUIET_ONE_IN),
                LONGEST_PERIOD_NS);
    sampler->rested_ns =
        max_u64(sampler->rested_ns, now_ns - min_u64(now_ns, REFRESH_NS)) + cost_ns * CORE_ONE_IN;
    sampler->due_ns = max_u64(now_ns + period_ns / 2 + (luck >> 8) % period_ns, sampler->rested_ns);
    return sampler->due_ns - now_ns;
}

static void forget_sampler(void)
{
    sampler = NULL;
}

const struct source host_source = {.after_sweep = sample_if_due, .after_fork = forget_sampler};
