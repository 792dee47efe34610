// Reads the arguments that the analysis needs, in one pass.
#include "reader/items.h"

#include <inttypes.h>
#include <stdio.h>

static void take_result(struct outcome *outcome, const struct trace_arg *arg)
{
    static const char success[] = "CUDA_SUCCESS";
    outcome->has_returned = true;
    outcome->is_success =
        arg->length == strlen(success) && memcmp(arg->text, success, strlen(success)) == 0;
    if (outcome->is_success)
        memcpy(outcome->result, success, sizeof success);
    else if (arg->type == ARG_LABEL)
        snprintf(outcome->result, sizeof outcome->result, "%s", arg->text);
    else
        snprintf(outcome->result, sizeof outcome->result, "%" PRIu64, arg->value);
    outcome->is_success = outcome->is_success || strcmp(outcome->result, "cudlaSuccess") == 0;
    outcome->is_error =
        !outcome->is_success && strcmp(outcome->result, "CUDA_ERROR_NOT_READY") != 0;
}

// A call's own parameters may have these names.
static void take_other_arg(struct outcome *outcome, const struct trace_arg *arg, const char *label)
{
    uint64_t *const numbers[] = {
        [IS_COUNT] = &outcome->count,      [IS_ERRORS] = &outcome->errors,
        [IS_DEVICE] = &outcome->device,    [IS_THREAD] = &outcome->tid,
        [IS_QUEUED] = &outcome->queued_ns, [IS_TOTAL] = &outcome->total_ns,
        [IS_FOLDED] = &outcome->folded,    [IS_DROPPED] = &outcome->dropped,
        [IS_TIME] = &outcome->time_ns,     [IS_STREAM] = &outcome->stream_id};
    if (arg->known < COUNT_OF(numbers) && numbers[arg->known])
        *numbers[arg->known] = arg->value;
    else if (arg->known == IS_CALL)
        outcome->call = label;
    else if (arg->known == IS_CATEGORY)
        outcome->category = label;
    else if (arg->known == IS_EXACT)
        outcome->is_exact = arg->value != 0;
    else if (arg->known == IS_IN_GRAPH)
        outcome->is_in_graph = arg->value != 0;
    else if (arg->known == IS_CALL_DIRECTION)
        outcome->direction = label;
    else if (arg->known == IS_HOST_MEMORY)
        outcome->is_pageable = strcmp(label, "pageable") == 0;
}

static ALWAYS_INLINE void take_arg(struct outcome *outcome, const struct trace_arg *arg,
                                   bool is_call)
{
    const char *label = arg->type == ARG_LABEL ? arg->text : "";
    switch (arg->known) {
    case IS_OTHER_KEY:
        break;
    case IS_GRID_X ... IS_GRID_Z:
        outcome->blocks = (outcome->blocks ?: 1) * arg->value;
        __attribute__((fallthrough));
    case IS_BLOCK_X ... IS_BLOCK_Z:
        outcome->shape = (outcome->shape + arg->value) * GOLDEN_RATIO;
        break;
    case IS_SYMBOL:
        outcome->symbol = *label ? label : outcome->symbol;
        break;
    case IS_STREAM_HANDLE:
        outcome->stream_key = arg->value;
        break;
    case IS_RESULT:
        take_result(outcome, arg);
        break;
    case IS_KERNEL:
        outcome->kernel = label;
        break;
    case IS_CAPTURED:
        outcome->is_captured = arg->value != 0;
        break;
    case IS_BYTES:
        outcome->bytes = arg->value;
        break;
    case IS_DIRECTION:
        outcome->true_direction = outcome->direction = label;
        break;
    case IS_STACK_ID:
        outcome->stack_id = arg->value;
        break;
    default:
        if (!is_call)
            take_other_arg(outcome, arg, label);
    }
}

struct outcome item_outcome(struct call_reader *reader, const struct item *item)
{
    struct outcome outcome = {.kernel = "",
                              .direction = "",
                              .true_direction = "",
                              .call = item->name,
                              .symbol = item->name,
                              .category = item->category};
    struct bytes parts[] = {item->begin_fields, item->end_fields};
    for (struct bytes *fields = parts; fields < parts + COUNT_OF(parts); fields += !fields->size) {
        struct trace_arg args[16];
        size_t count = fields->size ? event_known_args(&reader->events, item->sequence, fields,
                                                       args, COUNT_OF(args))
                                    : 0;
        for (size_t i = 0; i < count; i++)
            take_arg(&outcome, &args[i], item->kind == ITEM_CALL);
    }
    if (!outcome.stream_key)
        outcome.stream_key = outcome.symbol != item->name && strstr(outcome.symbol, "_pt")
                                 ? STREAM_KEY_PER_THREAD
                                 : STREAM_KEY_LEGACY;
    if (outcome.stream_key == STREAM_KEY_PER_THREAD && item->track)
        outcome.stream_key |= (uint64_t)(uint32_t)item->track->tid << 8;
    return outcome;
}
