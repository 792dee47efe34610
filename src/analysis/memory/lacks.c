#include "analysis/memory/lacks.h"

#include "analysis/findings/place.h"
#include "base/units.h"
#include "reader/totals.h"

// A pool that the driver refuses gives back what it can and asks again, before it fails.
#define RETRY_NS (5 * NS_PER_SECOND)
enum {
    GROWN_ONE_IN = 50,     // Of what is not there all along. Less explains nothing.
    SCATTERED_ONE_IN = 32, // Of the pool. Every pool has that much free.
    OUTSIDE_ONE_IN = 4,    // Of the device.
    LINES_NAMED = 3,
    MOST_TRIED = 1024
};

const char *const lack_case_names[LACK_CASES] = {"peak",  "growth",  "fragmentation",
                                                 "limit", "outside", "idle_pool"};

static uint64_t free_on_device(const struct occurrence *then)
{
    return then->capacity - min_u64(then->capacity, then->used);
}

static uint64_t bytes_beside_pool(const struct occurrence *then)
{
    return then->used - min_u64(then->used, then->unexplained + then->pool_bytes);
}

// Without it, the request would have fitted.
static bool has_grown(const struct replay *replay, struct incident *incident,
                      const struct rising *risings, size_t count)
{
    const struct occurrence *then = &incident->latest;
    struct lack *lack = &incident->lack;
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++) {
        const struct rising *rising = &risings[i];
        if (rising->device != incident->device || kind_class(rising->leak.kind) == CLASS_HANDLE ||
            rising->growth.since_ns >= then->time_ns)
            continue;
        uint64_t held = 0;
        BUFFER_FOR_EACH(const struct leak, holder, &incident->holders)
            held += holder->stack == rising->leak.stack ? holder->amount.all.bytes : 0;
        if (rising->least_per_second > 0)
            held = min_u64(
                totals_whole((double)held * rising->growth.per_second / rising->least_per_second),
                held + then->unsampled_bytes);
        all += held;
        if (held > lack->grown_bytes) {
            lack->grown_bytes = held;
            lack->cause = *rising;
        }
    }
    uint64_t in_use = lack_is_of_pool(incident) ? then->tensor_bytes : then->used;
    // Weights may fill nearly all of a device, and a small leak the rest.
    uint64_t floor = incident->device < MAX_DEVICES
                         ? trend_last_floor(&replay->pools[incident->device].trend, then->time_ns)
                         : 0;
    return all && all >= then->bytes &&
           all >= (all + in_use - min_u64(in_use, floor)) / GROWN_ONE_IN;
}

// PyTorch does not report its limit, which lies between what it holds and what it then asked for.
// JAX has freed the failed call's own blocks by now, so its free bytes alone prove nothing.
static bool is_fragmented(const struct incident *incident)
{
    const struct occurrence *then = &incident->latest;
    uint64_t free_bytes = lack_free_in_pool(then), largest = lack_largest_free(incident);
    if (!free_bytes || free_bytes < then->pool_bytes / SCATTERED_ONE_IN)
        return false;
    if (framework_of(incident->leak.stack) == FRAMEWORK_JAX)
        return free_bytes >= then->bytes && largest && largest <= then->bytes;
    return incident->lack.is_limited ? free_bytes >= then->bytes / 2
                                     : free_bytes + free_on_device(then) >= then->bytes;
}

static enum lack_case case_of(const struct replay *replay, struct incident *incident,
                              const struct rising *risings, size_t count)
{
    const struct occurrence *then = &incident->latest;
    bool is_of_pool = lack_is_of_pool(incident);
    uint64_t outside = then->unexplained + (is_of_pool ? bytes_beside_pool(then) : 0);
    if (has_grown(replay, incident, risings, count))
        return LACK_GROWTH;
    if (!incident->lack.is_limited && then->capacity &&
        outside >= then->capacity / OUTSIDE_ONE_IN && outside + free_on_device(then) >= then->bytes)
        return LACK_OUTSIDE;
    if (is_of_pool && is_fragmented(incident))
        return LACK_FRAGMENTATION;
    if (!is_of_pool && !incident->leak.owner.is_pool && then->tensor_bytes &&
        lack_free_in_pool(then) > max_u64(then->bytes, then->capacity / SCATTERED_ONE_IN))
        return LACK_IDLE_POOL;
    return incident->lack.is_limited ? LACK_LIMIT : LACK_PEAK;
}

// Only the first few are tried, or a program with very many failing lines would take ages.
static void mark_retries(struct incident *incidents, size_t count)
{
    size_t tried = 0;
    for (const struct incident *lack = incidents; lack < incidents + count; lack++) {
        if (lack->leak.kind != KIND_out_of_memory || !lack_is_of_pool(lack) ||
            tried++ >= MOST_TRIED)
            continue;
        for (struct incident *refusal = incidents; refusal < incidents + count; refusal++)
            refusal->lack.is_retry |= refusal->leak.kind == KIND_out_of_memory &&
                                      !lack_is_of_pool(refusal) &&
                                      lack->device == refusal->device &&
                                      lack->latest.time_ns - refusal->latest.time_ns < RETRY_NS;
    }
}

void lacks_judge(struct leaks *leaks, size_t first_incident, size_t first_rising)
{
    struct incident *incidents = BUFFER_ITEMS(&leaks->incidents, struct incident);
    size_t end = BUFFER_COUNT(&leaks->incidents, struct incident);
    size_t rising_count = BUFFER_COUNT(&leaks->risings, struct rising) - first_rising;
    const struct rising *risings =
        rising_count ? BUFFER_ITEMS(&leaks->risings, struct rising) + first_rising : NULL;
    if (end > first_incident)
        mark_retries(incidents + first_incident, end - first_incident);
    for (size_t i = first_incident; i < end; i++) {
        struct incident *incident = &incidents[i];
        const struct occurrence *then = &incident->latest;
        struct lack *lack = &incident->lack;
        if (incident->leak.kind != KIND_out_of_memory)
            continue;
        lack->is_limited = lack_is_of_pool(incident) && free_on_device(then) > then->bytes &&
                           (!then->refused_ns || then->time_ns - then->refused_ns >= RETRY_NS);
        for (; lack->pin_count < then->pins.count; lack->pin_count++) {
            struct pin pin = then->pins.each[lack->pin_count];
            lack->pins[lack->pin_count] = (struct pinning_line){
                stacks_resolve(leaks->stacks, replay_site(&leaks->replay, pin.site)->stack),
                pin.free_bytes, pin.own_bytes};
        }
        lack->why = case_of(&leaks->replay, incident, risings, rising_count);
    }
}

static void append_line(struct buffer *text, const struct stack *stack)
{
    struct place_frame frame = {0};
    place_frame_set(&frame, innermost_users_frame(stack));
    place_frame_append(text, &frame);
    if (!frame.function[0])
        buffer_printf(text, " with no line");
}

void rising_append_rate(const struct rising *rising, struct buffer *text)
{
    buffer_printf(text, "by %s", rising_is_estimate(rising) ? "about " : "");
    if (rising->per_step >= 1)
        buffer_printf(text, "%s a step and ", format_bytes(totals_whole(rising->per_step)).text);
    buffer_printf(text, "%s a second", format_bytes(totals_whole(rising->growth.per_second)).text);
}

// Holders that differ only inside libraries are one line.
static void append_holders(const struct incident *incident, struct buffer *text)
{
    struct line {
        const struct leak *holder;
        uint64_t bytes;
    } lines[MAX_HOLDERS] = {{0}};
    BUFFER_FOR_EACH(const struct leak, holder, &incident->holders) {
        struct line *line = lines;
        while (line->holder &&
               innermost_users_frame(line->holder->stack) != innermost_users_frame(holder->stack))
            line++;
        if (!holder->is_rest)
            *line = (struct line){holder, line->bytes + holder->amount.all.bytes};
    }
    for (size_t named = 0; named < LINES_NAMED; named++) {
        struct line *largest = lines;
        for (struct line *line = lines; line < lines + MAX_HOLDERS; line++)
            largest = line->bytes > largest->bytes ? line : largest;
        if (!largest->bytes)
            break;
        buffer_printf(text, "%s %s",
                      named ? "," : " The largest holders:", format_bytes(largest->bytes).text);
        append_line(text, largest->holder->stack);
        largest->bytes = 0;
    }
    buffer_printf(text, lines->holder ? "." : "");
    if (incident->latest.unsampled_bytes)
        buffer_printf(text, " Another %s was in tensors that were not sampled.",
                      format_bytes(incident->latest.unsampled_bytes).text);
}

static void explain_fragmentation(const struct incident *incident, struct buffer *text)
{
    const struct occurrence *then = &incident->latest;
    const char *bound = then->unsampled_bytes ? "at most " : "";
    buffer_printf(text, " It is fragmentation: %s of the %s in %s was free",
                  format_bytes(lack_free_in_pool(then)).text, format_bytes(then->pool_bytes).text,
                  pool_name(framework_of(incident->leak.stack)));
    if (lack_largest_free(incident))
        buffer_printf(text, ", the largest free block was %s%s", bound,
                      format_bytes(lack_largest_free(incident) - 1).text);
    buffer_printf(text, ", and a segment that holds any block cannot be given back.");
    for (size_t i = 0; i < incident->lack.pin_count && i < LINES_NAMED; i++) {
        const struct pinning_line *pin = &incident->lack.pins[i];
        buffer_printf(text, " %s", format_bytes(pin->own_bytes).text);
        append_line(text, pin->stack);
        buffer_printf(text, " pins %s%s.", bound, format_bytes(pin->free_bytes).text);
    }
}

static void explain_case(const struct incident *incident, struct buffer *text)
{
    const struct occurrence *then = &incident->latest;
    const struct lack *lack = &incident->lack;
    switch (lack->why) {
    case LACK_GROWTH:
        buffer_printf(text, " It is growth: %s%s was held",
                      rising_is_estimate(&lack->cause) ? "about " : "",
                      format_bytes(lack->grown_bytes).text);
        append_line(text, lack->cause.leak.stack);
        buffer_printf(text, ", and that rises ");
        rising_append_rate(&lack->cause, text);
        buffer_printf(text, ".");
        return;
    case LACK_FRAGMENTATION:
        explain_fragmentation(incident, text);
        return;
    case LACK_OUTSIDE:
        if (lack_is_of_pool(incident) && bytes_beside_pool(then))
            buffer_printf(text, " This process held %s outside the pool.",
                          format_bytes(bytes_beside_pool(then)).text);
        if (then->unexplained)
            buffer_printf(
                text,
                " %s was in use with no allocation here: other processes, contexts or modules.",
                format_bytes(then->unexplained).text);
        break;
    case LACK_IDLE_POOL:
        buffer_printf(
            text,
            " A framework's pool held %s that no tensor used, and that this call could not have.",
            format_bytes(lack_free_in_pool(then)).text);
        return;
    default:
        if (then->capacity && then->bytes > then->capacity)
            buffer_printf(text, " That one request is larger than the GPU.");
        else if (lack->why == LACK_PEAK)
            buffer_printf(text, " It is a peak: no steady growth explains it.");
    }
    append_holders(incident, text);
}

void lack_explain(const struct incident *incident, struct buffer *text)
{
    const struct occurrence *then = &incident->latest;
    if (then->capacity)
        buffer_printf(text, " %s of %s were in use", format_bytes(then->used).text,
                      format_bytes(then->capacity).text);
    if (then->capacity && then->tensor_bytes)
        buffer_printf(text, ", %s of that in tensors", format_bytes(then->tensor_bytes).text);
    buffer_printf(text, then->capacity ? "." : "");
    if (incident->lack.is_limited)
        buffer_printf(text, " The GPU had room, but the pool has a limit of its own, under %s.",
                      format_bytes(then->pool_bytes + then->bytes).text);
    explain_case(incident, text);
}
