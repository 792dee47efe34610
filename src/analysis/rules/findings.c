#include "analysis/rules/findings.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_FINDINGS = 256
};

#define X(name) &name##_rule,
const struct rule *const rules[] = {RULES(X)};
#undef X

void explain_count(const struct verdict *verdict, const char *noun, struct buffer *text)
{
    buffer_printf(text, "%s %s", format_count(verdict->total.count).text, noun);
    if (verdict->per_step >= 0.9)
        buffer_printf(text, " (%s a step)", format_count(totals_whole(verdict->per_step)).text);
}

struct short_text mean_cost(const struct verdict *verdict)
{
    return format_duration(verdict->total.cost_ns / max_u64(verdict->total.count, 1));
}

void jury_watch(struct jury *jury, unsigned what, const struct scene *scene)
{
    uint32_t *watchers = &jury->watchers[__builtin_ctz(what)];
    for (size_t id = 0; UNLIKELY(!(*watchers >> RULE_COUNT)) && id <= RULE_COUNT; id++)
        *watchers |= (uint32_t)(id == RULE_COUNT || (rules[id]->watches & what)) << id;
    for (uint32_t left = *watchers ^ 1U << RULE_COUNT; left; left &= left - 1) {
        int id = __builtin_ctz(left);
        if (UNLIKELY(!jury->states[id]))
            jury->states[id] = must_have(calloc(1, rules[id]->state_size + 1));
        rules[id]->watch(jury->states[id], scene, &jury->suspects[id]);
    }
}

static void conclude(const struct jury *jury, enum rule_id id, const struct trial *trial,
                     struct buffer *findings)
{
    const struct rule *rule = rules[id];
    const struct suspects *suspects = &jury->suspects[id];
    struct blame total = suspects->total;
    if (!total.count || total.count < rule->least_count ||
        (rule->needs_every_call && !trial->has_every_call) ||
        (double)total.cost_ns < rule->least_share * (double)trial->among_ns)
        return;
    struct finding *finding = must_push(findings, sizeof *finding);
    *finding = (struct finding){
        id, .cost_ns = total.cost_ns, total.count, trial->among_ns, 1, total.cost_ns};
    suspects_places(suspects, trial->naming, &finding->place, 1);
    finding->lacks_stack = !finding->place.frames->function[0] && rule->stacks_mode &&
                           strcmp(trial->stacks_mode, rule->stacks_mode) != 0 &&
                           strcmp(trial->stacks_mode, "all") != 0;
    struct suspect worst = suspects_worst(suspects);
    struct buffer text = {0};
    rule->explain(&(struct verdict){total, worst.subject ?: "", worst.detail ?: "",
                                    jury->states[id],
                                    trial->steps ? (double)total.count / (double)trial->steps : 0},
                  &text);
    snprintf(finding->evidence, sizeof finding->evidence, "%s", (char *)must_have(text.data));
    buffer_free(&text);
}

void jury_conclude(struct jury *jury, const struct trial *trial, struct buffer *findings)
{
    for (enum rule_id id = 0; id < RULE_COUNT; id++) {
        conclude(jury, id, trial, findings);
        if (jury->states[id] && rules[id]->free)
            rules[id]->free(jury->states[id]);
        free(jury->states[id]);
        suspects_free(&jury->suspects[id]);
    }
}

void findings_add(struct buffer *findings, const struct finding *finding)
{
    BUFFER_FOR_EACH(struct finding, known, findings) {
        if (known->rule != finding->rule || !places_are_equal(&known->place, &finding->place))
            continue;
        struct finding sum = finding->worst_ns > known->worst_ns ? *finding : *known;
        sum.cost_ns = known->cost_ns + finding->cost_ns;
        sum.count = known->count + finding->count;
        sum.among_ns = known->among_ns + finding->among_ns;
        sum.processes = known->processes + finding->processes;
        *known = sum;
        return;
    }
    if (BUFFER_COUNT(findings, struct finding) < MAX_FINDINGS)
        *(struct finding *)must_push(findings, sizeof *finding) = *finding;
}

static int compare_findings(const void *a, const void *b)
{
    const struct finding *first = a, *second = b;
    return (first->cost_ns < second->cost_ns) - (first->cost_ns > second->cost_ns)
               ?: (first->rule > second->rule) - (first->rule < second->rule);
}

void findings_sort(struct buffer *findings)
{
    if (findings->size)
        qsort(findings->data, BUFFER_COUNT(findings, struct finding), sizeof(struct finding),
              compare_findings);
}
