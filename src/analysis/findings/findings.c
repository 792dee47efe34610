#include "analysis/findings/findings.h"

#include <stdio.h>

enum {
    MAX_THREAD_STATES = 1 << 12
};

const char *const no_line_texts[] = {
    NULL,
    "CUTRACE_STACKS turned the sampling of stacks off",
    "this trace is from a release that sampled no stacks",
    "none of these calls fell into a sample",
    "the thread that made these calls ran only libraries' code",
    "this code has no debug information here (build it with -g, or give --debug-dir)",
    "the driver calls a callback, so only its function is known"};

static void begin(void *state, struct model *model)
{
    (void)model;
    struct rule_runner *runner = state;
    for (size_t id = 0; id < RULE_COUNT; id++)
        runner->triggered[rules[id]->trigger] |= 1U << id;
    for (size_t bit = 0; bit < COUNT_OF(runner->watchers); bit++)
        for (size_t id = 0; id < RULE_COUNT; id++)
            runner->watchers[bit] |= (rules[id]->watches >> bit & 1) << id;
}

static void free_thread_states(struct rule_runner *runner)
{
    for (size_t i = 0; i < runner->thread_states.capacity; i++) {
        struct rule_states *states = as_pointer(runner->thread_states.entries[i].value);
        for (size_t id = 0; states && id < RULE_COUNT; id++)
            free(states->each[id]);
        free(states);
    }
    map_free(&runner->thread_states);
}

static struct rule_states *thread_states_for(struct rule_runner *runner, const struct activity *now)
{
    uint64_t key = (uint64_t)(uint32_t)now->event->tid << 8 | now->device;
    struct rule_states *states = as_pointer(map_get(&runner->thread_states, key));
    if (LIKELY(states))
        return states;
    if (runner->thread_states.count == MAX_THREAD_STATES)
        free_thread_states(runner);
    states = must_have(calloc(1, sizeof *states));
    must_put(&runner->thread_states, key, (uintptr_t)states);
    return states;
}

static void *state_of_size(void **state, size_t size)
{
    return LIKELY(*state || !size) ? *state : (*state = must_have(calloc(1, size)));
}

static void show(struct rule_runner *runner, const struct model *model, const struct activity *now)
{
    const struct event *event = now->event;
    unsigned bit = event->flags & HAS_FAILED ? __builtin_ctz(WATCHES_FAILURES) : event->effect;
    if (now->nodes)
        bit = __builtin_ctz(WATCHES_NODES);
    else if (event->kind == EVENT_OF_CALLBACK)
        bit = __builtin_ctz(WATCHES_CALLBACKS);
    else if (event->kind != EVENT_OF_CALL || (event->flags & IS_UNFINISHED) ||
             !runner->watchers[bit])
        return;
    struct rule_states *of_thread = thread_states_for(runner, now),
                       *of_device = &runner->device_states[now->device];
    struct watch watch = {now, model, .blame = &runner->blame};
    uint32_t triggered =
        runner->triggered[ON_ANY] |
        (now->gap.ns[CAUSE_ELSEWHERE] ? runner->triggered[ON_PAUSE] : 0) |
        (now->matrix_kernel > MATRIX_TUNED ? runner->triggered[ON_SLOW_MATRIX_KERNEL] : 0);
    for (unsigned left = runner->watchers[bit] & triggered; left; left &= left - 1) {
        const struct rule *rule = rules[watch.rule = (enum rule_id)__builtin_ctz(left)];
        watch.of_thread = state_of_size(&of_thread->each[watch.rule], rule->thread_state_size);
        watch.of_device = state_of_size(&of_device->each[watch.rule], rule->device_state_size);
        rule->watch(&watch);
    }
}

static void show_nodes(struct rule_runner *runner, const struct model *model,
                       const struct activity *launch)
{
    const struct costly_nodes *costly =
        costly_nodes_of(&runner->costly_nodes, model->catalog, launch->event->group);
    struct event event = *launch->event;
    struct activity work = *launch;
    work.event = &event;
    work.gap = (struct causes){0};
    for (size_t i = 0; costly && i < costly->count; i++) {
        const struct graph_nodes *nodes = &costly->each[i].nodes;
        const struct total *row = catalog_group_row(model->catalog, nodes->group);
        event.stack = nodes->stack ?: launch->event->stack;
        work.name = row->name;
        work.flags = row->is_collective ? IS_COLLECTIVE : 0;
        work.matrix_kernel = row->matrix_kernel;
        work.work_ns = costly->each[i].ns;
        work.nodes = nodes->count;
        show(runner, model, &work);
    }
}

static void take_event(void *state, const struct model *model, const struct activity *now)
{
    show(state, model, now);
    if (UNLIKELY(event_has_effect(now->event, EFFECT_BIT(ENQUEUES_GRAPH))) &&
        now->event->kind == EVENT_OF_CALL)
        show_nodes(state, model, now);
}

static void release(void *state, struct model *model)
{
    (void)model;
    struct rule_runner *runner = state;
    free_thread_states(runner);
    for (size_t device = 0; device < MAX_DEVICES; device++) {
        for (size_t id = 0; id < RULE_COUNT; id++) {
            void **of_device = &runner->device_states[device].each[id];
            if (*of_device && rules[id]->free_device_state)
                rules[id]->free_device_state(*of_device);
            free(*of_device);
            *of_device = NULL;
        }
    }
    buffer_free(&runner->costly_nodes);
    costs_free(&runner->blame.costs);
    buffer_free(&runner->blame.streaks);
    map_free(&runner->blame.streak_positions);
}

struct pass rules_pass(struct rule_runner *runner)
{
    return (struct pass){runner, READS_EVENTS, .begin = begin, .event = take_event,
                         .release = release};
}

// What earlier rules have left of the steady state, and of that and the pauses.
struct accounts {
    uint64_t whole_ns[2];
    uint64_t claimed_ns[2][MAX_DEVICES];
    unsigned reported; // A bit for each rule.
};

static double share_that_counts(const struct rule *rule, const struct model *model,
                                const struct claim *claim)
{
    const struct phase_span *late = &model->late_warm_up;
    bool has_pauses = rule->phases == COUNTS_IN_PAUSES;
    if (rule->phases == COUNTS_ALWAYS ||
        (has_pauses && claim->from_ns >= late->from_ns && claim->to_ns <= late->to_ns))
        return 1;
    return phases_share(&model->phases, PHASE_STEADY, claim->from_ns, claim->to_ns) +
           (has_pauses ? phases_share(&model->phases, PHASE_PAUSE, claim->from_ns, claim->to_ns)
                       : 0);
}

static void keep_worst_subject(struct buffer *claims)
{
    const char *subject = claims_worst(claims).subject;
    size_t kept = 0;
    BUFFER_FOR_EACH(const struct claim, claim, claims)
        if (claim->culprit.subject == subject)
            BUFFER_ITEMS(claims, struct claim)[kept++] = *claim;
    claims->size = kept * sizeof(struct claim);
}

// A rule's claims in its phases, without those that an earlier finding has made. Free it.
static struct buffer claims_of(const struct costs *costs, const struct model *model,
                               enum rule_id id, unsigned reported)
{
    struct buffer claims = {0};
    BUFFER_FOR_EACH(const struct claim, claim, &costs->claims) {
        if (claim->rule != id || (claim->rivals & reported))
            continue;
        double share = share_that_counts(rules[id], model, claim);
        if (share <= 0)
            continue;
        struct claim *part = MUST_PUSH(&claims, struct claim);
        *part = *claim;
        part->cost.ns = totals_whole(share * (double)claim->cost.ns);
        part->cost.count = totals_whole(share * (double)claim->cost.count);
        part->cost.extra = totals_whole(
            (double)claim->cost.extra *
            (claim->cost.count ? (double)part->cost.count / (double)claim->cost.count : share));
    }
    if (rules[id]->is_of_one_subject)
        keep_worst_subject(&claims);
    return claims;
}

// The share is of the devices on which the rule holds. The costs of a processor's time and of
// streams that overlap could still pass the whole, so each gets at most what is left.
static bool weigh(const struct rule *rule, struct buffer *claims, struct accounts *accounts,
                  struct finding *finding, struct evidence *evidence)
{
    bool has_pauses = rule->phases == COUNTS_IN_PAUSES;
    uint64_t whole_ns = accounts->whole_ns[has_pauses];
    struct cost by_device[MAX_DEVICES] = {{0}};
    BUFFER_FOR_EACH(const struct claim, claim, claims)
        cost_add(&by_device[claim->device], claim->cost);
    uint64_t devices = 0;
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        if (by_device[i].count && (double)by_device[i].ns >= rule->least_share * (double)whole_ns) {
            devices |= UINT64_C(1) << i;
            cost_add(&evidence->total, by_device[i]);
        }
    }
    if (!devices || evidence->total.count < rule->least_count)
        return false;
    for (uint64_t left = devices; left; left &= left - 1) {
        uint64_t *claimed_ns = &accounts->claimed_ns[has_pauses][__builtin_ctzll(left)];
        uint64_t ns = min_u64(by_device[__builtin_ctzll(left)].ns, whole_ns - *claimed_ns);
        *claimed_ns += ns;
        finding->cost_ns += ns;
        finding->among_ns += whole_ns;
    }
    size_t kept = 0;
    BUFFER_FOR_EACH(const struct claim, claim, claims)
        if (devices >> claim->device & 1)
            BUFFER_ITEMS(claims, struct claim)[kept++] = *claim;
    claims->size = kept * sizeof(struct claim);
    return true;
}

static enum why_no_line why_no_line(const struct finding *finding,
                                    const struct process_facts *process, const struct stack *stack)
{
    const struct place_frame *frame = finding->place.frames;
    if (frame->function[0])
        return frame->file[0] ? HAS_LINE : NO_LINE_WITHOUT_DEBUG_INFORMATION;
    if (finding->rule == RULE_long_callback)
        return NO_LINE_IN_CALLBACK;
    if (stack && stack->count)
        return NO_LINE_ONLY_LIBRARIES;
    if (strcmp(process->stacks_mode, "none") == 0 || strcmp(process->stacks_mode, "minimal") == 0)
        return NO_LINE_STACKS_OFF;
    return process->host_mode[0] ? NO_LINE_NOT_SAMPLED : NO_LINE_OLD_TRACE;
}

void finding_set_origin(struct finding *finding, const struct model *model,
                        const struct stack *stack)
{
    finding->why_no_line = why_no_line(finding, model->process, stack);
    // A native frame has the binary of the first process that had it, which may be another program.
    enum framework loaded = framework_of_process(model->stacks);
    bool is_sure = stack && loaded;
    for (size_t i = 0; stack && i < stack->count; i++)
        is_sure |= stack->frames[i]->kind == FRAME_PYTHON;
    finding->framework = (is_sure ? framework_of(stack) : FRAMEWORK_NONE) ?: loaded;
}

static void set_moments(struct finding *finding, const struct buffer *claims,
                        const struct model *model)
{
    uint64_t costs[MOST_MOMENTS] = {0};
    BUFFER_FOR_EACH(const struct claim, claim, claims) {
        for (size_t at = MOST_MOMENTS; at-- > 0 && claim->cost.ns + 1 > costs[at];) {
            if (at + 1 < MOST_MOMENTS) {
                costs[at + 1] = costs[at];
                finding->moments[at + 1] = finding->moments[at];
            }
            costs[at] = claim->cost.ns + 1;
            finding->moments[at] = moment_between(model, claim->from_ns, claim->to_ns);
        }
    }
}

static void describe(struct finding *finding, struct evidence evidence, const struct buffer *claims,
                     const struct model *model)
{
    const struct rule *rule = rules[finding->rule];
    const struct stack *stack = NULL;
    finding->count = evidence.total.count;
    finding->worst_ns = finding->cost_ns;
    set_moments(finding, claims, model);
    claims_places(claims, model, &finding->place, 1, &stack);
    finding_set_origin(finding, model, stack);
    struct culprit worst = claims_worst(claims);
    evidence.subject = worst.subject ?: "";
    evidence.detail = worst.detail ?: "";
    evidence.multiprocessors =
        process_multiprocessors(model->process, BUFFER_ITEMS(claims, struct claim)->device);
    if (model->steps.steady_count && rule->phases == COUNTS_WHEN_STEADY)
        evidence.per_step = (double)evidence.total.count / (double)model->steps.steady_count;
    struct buffer text = {0};
    rule->explain(&evidence, &text);
    snprintf(finding->evidence, sizeof finding->evidence, "%s", (char *)must_have(text.data));
    buffer_free(&text);
}

void rules_conclude(const struct rule_runner *runner, const struct model *model,
                    struct buffer *findings)
{
    uint64_t steady_ns = phases_total_ns(&model->phases, PHASE_STEADY);
    uint64_t between_ns = phases_total_ns(&model->phases, PHASE_PAUSE) + model->late_warm_up.to_ns -
                          model->late_warm_up.from_ns;
    struct accounts accounts = {.whole_ns = {steady_ns, steady_ns + between_ns}};
    for (enum rule_id id = 0; id < RULE_COUNT; id++) {
        if (rules[id]->needs_every_call && !model->has_every_call)
            continue;
        struct buffer claims = claims_of(&runner->blame.costs, model, id, accounts.reported);
        struct finding finding = {id, .processes = 1};
        struct evidence evidence = {0};
        if (claims.size && weigh(rules[id], &claims, &accounts, &finding, &evidence)) {
            describe(&finding, evidence, &claims, model);
            *MUST_PUSH(findings, struct finding) = finding;
            accounts.reported |= 1U << id;
            if (runner->tell)
                BUFFER_FOR_EACH(const struct claim, claim, &claims)
                    runner->tell(runner->listener, claim);
        }
        buffer_free(&claims);
    }
}

void findings_add(struct buffer *findings, const struct finding *finding)
{
    BUFFER_FOR_EACH(struct finding, known, findings) {
        if (known->rule != finding->rule || !places_are_equal(&known->place, &finding->place))
            continue;
        bool is_worse =
            finding->worst_ns > known->worst_ns || finding->has_resumed < known->has_resumed;
        struct finding sum = is_worse ? *finding : *known;
        sum.cost_ns = known->cost_ns + finding->cost_ns;
        sum.count = known->count + finding->count;
        sum.among_ns = known->among_ns + finding->among_ns;
        sum.processes = known->processes + finding->processes;
        *known = sum;
        return;
    }
    // The last places are kept for how the job ended.
    if (BUFFER_COUNT(findings, struct finding) <
        MAX_FINDINGS - (finding_is_ending(finding) ? 0 : 32))
        *(struct finding *)must_push(findings, sizeof *finding) = *finding;
}

void findings_remove(struct buffer *findings, enum rule_id rule)
{
    size_t kept = 0;
    BUFFER_FOR_EACH(const struct finding, finding, findings)
        if (finding->rule != rule)
            memmove(&BUFFER_ITEMS(findings, struct finding)[kept++], finding, sizeof *finding);
    findings->size = kept * sizeof(struct finding);
}

static int compare_findings(const void *a, const void *b)
{
    const struct finding *first = a, *second = b;
    return finding_is_ending(second) - finding_is_ending(first)
               ?: (first->cost_ns < second->cost_ns) - (first->cost_ns > second->cost_ns)
               ?: (first->rule > second->rule) - (first->rule < second->rule);
}

void findings_sort(struct buffer *findings)
{
    BUFFER_SORT(findings, struct finding, compare_findings);
}
