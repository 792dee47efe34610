// Reads the arguments that the analysis needs, in one pass.
#include "api/api.h"
#include "format/means.h"
#include "format/obstacles.h"
#include "reader/items.h"

#include <inttypes.h>
#include <stdio.h>

static void take_result(struct attributes *attributes, const struct trace_arg *arg)
{
    static const char success[] = "CUDA_SUCCESS";
    attributes->has_returned = true;
    attributes->is_success =
        arg->length == strlen(success) && memcmp(arg->text, success, strlen(success)) == 0;
    if (attributes->is_success)
        memcpy(attributes->result, success, sizeof success);
    else if (arg->type == ARG_LABEL)
        snprintf(attributes->result, sizeof attributes->result, "%s", arg->text);
    else
        snprintf(attributes->result, sizeof attributes->result, "%" PRIu64, arg->value);
    attributes->is_success =
        attributes->is_success || strcmp(attributes->result, "cudlaSuccess") == 0;
    attributes->is_error =
        !attributes->is_success && strcmp(attributes->result, "CUDA_ERROR_NOT_READY") != 0;
}

// A call's own parameters may have these names.
static void take_other_arg(struct attributes *attributes, const struct trace_arg *arg,
                           const char *label)
{
    uint64_t *const numbers[] = {
        [IS_COUNT] = &attributes->count,      [IS_ERRORS] = &attributes->errors,
        [IS_DEVICE] = &attributes->device,    [IS_THREAD] = &attributes->tid,
        [IS_QUEUED] = &attributes->queued_ns, [IS_TOTAL] = &attributes->total_ns,
        [IS_FOLDED] = &attributes->folded,    [IS_DROPPED] = &attributes->dropped,
        [IS_TIME] = &attributes->time_ns,     [IS_STREAM] = &attributes->stream_id};
    if (arg->known < COUNT_OF(numbers) && numbers[arg->known])
        *numbers[arg->known] = arg->value;
    else if (arg->known == IS_CALL)
        attributes->call = label;
    else if (arg->known == IS_CATEGORY)
        attributes->category = label;
    else if (arg->known == IS_EXACT)
        attributes->is_exact = arg->value != 0;
    else if (arg->known == IS_STARTED)
        attributes->has_started = arg->value != 0;
    else if (arg->known == IS_IN_GRAPH)
        attributes->is_in_graph = arg->value != 0;
    else if (arg->known == IS_CALL_DIRECTION)
        attributes->direction = label;
    else if (arg->known == IS_HOST_MEMORY)
        attributes->is_pageable = strcmp(label, "pageable") == 0;
}

static ALWAYS_INLINE void take_arg(struct attributes *attributes, const struct trace_arg *arg,
                                   bool is_call)
{
    const char *label = arg->type == ARG_LABEL ? arg->text : "";
    switch (arg->known) {
    case IS_OTHER_KEY:
        break;
    case IS_GRID_X ... IS_GRID_Z:
        attributes->blocks = (attributes->blocks ?: 1) * arg->value;
        __attribute__((fallthrough));
    case IS_BLOCK_X ... IS_BLOCK_Z:
        attributes->shape = group_key_fold(attributes->shape, arg->value);
        break;
    case IS_SYMBOL:
        attributes->symbol = *label ? label : attributes->symbol;
        break;
    case IS_EVENT_HANDLE ... IS_NEW_CONTEXT:
        attributes->handle = arg->value;
        break;
    case IS_DEVICE_HANDLE:
        attributes->device = arg->value;
        break;
    case IS_NEW_STREAM:
    case IS_STREAM_HANDLE:
        attributes->stream_key = arg->value;
        break;
    case IS_RESULT:
        take_result(attributes, arg);
        break;
    case IS_KERNEL:
        attributes->kernel = label;
        break;
    case IS_CAPTURED:
        attributes->is_captured = arg->value != 0;
        break;
    case IS_BYTES:
        attributes->bytes = arg->value;
        break;
    case IS_DIRECTION:
        attributes->true_direction = attributes->direction = label;
        break;
    case IS_STACK_ID:
        attributes->stack_id = arg->value;
        break;
    case IS_GRAPH:
        attributes->graph = arg->value;
        break;
    case IS_TWIN:
        attributes->is_twin = arg->value != 0;
        break;
    case IS_OBSTACLE:
        attributes->obstacle = (uint8_t)obstacle_for_key(label);
        break;
    default:
        if (!is_call)
            take_other_arg(attributes, arg, label);
    }
}

// Whether its null stream is the thread's own.
static bool means_own_stream(const char *symbol)
{
    return api_functions[api_find(symbol)].per_thread_stream;
}

struct attributes item_attributes(const struct item *item)
{
    struct attributes attributes = {.kernel = "",
                                    .direction = "",
                                    .true_direction = "",
                                    .call = item->name,
                                    .symbol = item->name,
                                    .category = item->category};
    struct bytes parts[] = {item->begin_fields, item->end_fields};
    for (struct bytes *fields = parts; fields < parts + COUNT_OF(parts); fields += !fields->size) {
        struct trace_arg args[16];
        size_t count = fields->size ? event_known_args(item->labels, item->sequence, fields, args,
                                                       COUNT_OF(args))
                                    : 0;
        for (size_t i = 0; i < count; i++)
            take_arg(&attributes, &args[i], item->kind == ITEM_CALL);
    }
    if (!attributes.stream_key)
        attributes.stream_key =
            attributes.symbol != item->name && means_own_stream(attributes.symbol)
                ? STREAM_KEY_PER_THREAD
                : STREAM_KEY_LEGACY;
    if (attributes.stream_key == STREAM_KEY_PER_THREAD && item->track)
        attributes.stream_key |= (uint64_t)(uint32_t)item->track->tid << 8;
    return attributes;
}
