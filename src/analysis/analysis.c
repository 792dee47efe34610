#include "analysis/analysis.h"

#include "reader/inputs.h"

#include <assert.h>

#define EACH_PASS(pass, analysis)                                                                  \
    for (const struct pass *pass = (analysis)->passes;                                             \
         pass < (analysis)->passes + (analysis)->pass_count; pass++)

static void begin(void *context)
{
    struct analysis *analysis = context;
    struct model *model = analysis->model = must_have(calloc(1, sizeof *model));
    model->process = &analysis->reader.process;
    model->catalog = &analysis->reader.catalog;
    model->stacks = &analysis->stacks;
    EACH_PASS(pass, analysis)
    if (pass->begin)
        pass->begin(pass->state, model);
}

static bool take_item(void *context, const struct item *item, const struct decoded *decoded)
{
    struct analysis *analysis = context;
    bool fits = item->kind != ITEM_LEDGER || stacks_define(&analysis->stacks, item->begin_fields);
    EACH_PASS(pass, analysis)
    if (pass->item && (pass->takes_calls || item->kind != ITEM_CALL || item->is_unfinished))
        fits &= pass->item(pass->state, analysis->model, item, decoded);
    return fits;
}

static void take_event(void *context, const struct event *event, const struct timing *timing)
{
    struct analysis *analysis = context;
    // Copying zeros is several times quicker than the instruction that compilers clear this with.
    struct activity activity = analysis->blank;
    activity.event = event;
    activity.timing = timing;
    if (!model_take(analysis->model, &activity))
        return;
    EACH_PASS(pass, analysis)
    if (pass->event)
        pass->event(pass->state, analysis->model, &activity);
}

static void end(void *context)
{
    struct analysis *analysis = context;
    if (analysis->reader.consumer.depth >= READS_EVENTS)
        model_finish(analysis->model);
    EACH_PASS(pass, analysis)
    if (pass->end)
        pass->end(pass->state, analysis->model);
    EACH_PASS(pass, analysis)
    if (pass->release)
        pass->release(pass->state, analysis->model);
    stacks_end_process(&analysis->stacks);
    model_free(analysis->model);
    free(analysis->model);
    analysis->model = NULL;
}

void analysis_add_pass(struct analysis *analysis, struct pass pass)
{
    const struct consumer *so_far = &analysis->reader.consumer;
    assert(analysis->pass_count < MAX_PASSES);
    analysis->passes[analysis->pass_count++] = pass;
    analysis->reader.consumer =
        (struct consumer){analysis,
                          pass.depth > so_far->depth ? pass.depth : so_far->depth,
                          pass.takes_calls || so_far->takes_calls,
                          begin,
                          take_item,
                          take_event,
                          end};
}

void analysis_add_trace(struct item_reader *items, const char *path, void *analysis)
{
    reader_add_trace(items, path, &((struct analysis *)analysis)->reader);
}

void analysis_finish(struct analysis *analysis)
{
    reader_finish(&analysis->reader);
}

int analysis_read(struct analysis *analysis, char **paths, int count)
{
    int status = inputs_visit(paths, count, analysis_add_trace, analysis);
    analysis_finish(analysis);
    return status;
}

void analysis_free(struct analysis *analysis)
{
    stacks_free(&analysis->stacks);
}
