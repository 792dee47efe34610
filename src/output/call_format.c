#include "output/call_format.h"

#include "output/json.h"
#include "output/table.h"
#include "output/text.h"

#include <inttypes.h>
#include <math.h>

static double real_value(const struct trace_arg *arg)
{
    double value;
    memcpy(&value, &arg->value, sizeof value);
    return value;
}

static void append_value(struct buffer *out, const struct trace_arg *arg)
{
    switch (arg->type) {
    case ARG_BOOL:
        append_word(out, arg->value ? "true" : "false");
        break;
    case ARG_SIGNED:
        buffer_printf(out, "%" PRId64, (int64_t)arg->value);
        break;
    case ARG_DOUBLE:
        buffer_printf(out, "%.6g", real_value(arg));
        break;
    case ARG_ADDRESS:
        buffer_printf(out, "0x%" PRIx64, arg->value);
        break;
    case ARG_TEXT:
    case ARG_LABEL: {
        bool is_constant = arg->type == ARG_LABEL && strcmp(arg->key, KEY_KERNEL) != 0;
        append_text(out, arg->text, arg->length, is_constant ? QUOTE_NONE : QUOTE_C);
        break;
    }
    default:
        buffer_printf(out, "%" PRIu64, arg->value);
    }
}

static void put_value(struct json *json, const struct trace_arg *arg)
{
    switch (arg->type) {
    case ARG_BOOL:
        json_flag(json, arg->key, arg->value);
        break;
    case ARG_SIGNED:
        json_signed(json, arg->key, (int64_t)arg->value);
        break;
    case ARG_DOUBLE:
        if (isfinite(real_value(arg)))
            json_real(json, arg->key, real_value(arg), 9);
        else
            json_text(json, arg->key, cell_printf("%g", real_value(arg)).text);
        break;
    case ARG_ADDRESS:
        json_address(json, arg->key, arg->value);
        break;
    case ARG_TEXT:
    case ARG_LABEL:
        json_sized_text(json, arg->key, arg->text ?: "", arg->length);
        break;
    default:
        json_number(json, arg->key, arg->value);
    }
}

// The result, the stack and the exact symbol are shown apart from the arguments.
static bool next_listed_arg(struct item *rest, struct trace_arg *arg, const char **symbol)
{
    while (item_next_arg(rest, arg)) {
        if (strcmp(arg->key, KEY_SYMBOL) == 0 && arg->type == ARG_LABEL)
            *symbol = arg->text;
        else if (strcmp(arg->key, KEY_RESULT) != 0 && strcmp(arg->key, KEY_STACK) != 0 &&
                 strcmp(arg->key, KEY_STACK_ID) != 0)
            return true;
    }
    return false;
}

// Returns the exact symbol.
static const char *append_args(struct buffer *out, struct item call)
{
    const char *symbol = call.name, *separator = "";
    for (struct trace_arg arg; next_listed_arg(&call, &arg, &symbol); separator = ", ") {
        append_word(out, separator);
        append_text(out, arg.key, strlen(arg.key), QUOTE_NONE);
        append_word(out, "=");
        append_value(out, &arg);
    }
    return symbol;
}

// Returns the exact symbol.
static const char *put_args(struct json *json, const char *key, struct item call)
{
    const char *symbol = call.name;
    json_object(json, key);
    for (struct trace_arg arg; next_listed_arg(&call, &arg, &symbol);)
        put_value(json, &arg);
    json_end(json);
    return symbol;
}

static void append_plain(struct buffer *out, const char *before, const char *text)
{
    append_word(out, before);
    append_text(out, text, strlen(text), QUOTE_NONE);
}

void format_call_text(struct buffer *out, const struct item *call,
                      const struct attributes *attributes, uint64_t origin_ns)
{
    uint64_t us = (max_u64(call->start_ns, origin_ns) - origin_ns) / 1000;
    buffer_printf(out, "%4" PRIu64 ".%06" PRIu64 " [", us / 1000000, us % 1000000);
    if (call->track->tid)
        buffer_printf(out, "%d", call->track->tid);
    else
        append_plain(out, "", call->track->name);
    if (call->kind != ITEM_CALL)
        append_plain(out, " ", call->category);
    append_plain(out, "] ", call->name);
    append_word(out, "(");
    const char *symbol = append_args(out, *call);
    append_word(out, ")");
    if (call->kind == ITEM_CALL)
        append_plain(out, " = ",
                     attributes->has_returned ? attributes->result : "(never returned)");
    buffer_printf(out, " <%s>", format_duration(call->duration_ns).text);
    if (symbol != call->name)
        append_plain(out, " via ", symbol);
}

void format_call_json(struct buffer *out, const struct item *call,
                      const struct attributes *attributes)
{
    struct json *json = &(struct json){.buffer = out};
    json_object(json, NULL);
    json_text(json, "name", call->name);
    json_text(json, "category", call->category);
    json_text(json, "thread", call->track->name);
    json_signed(json, "pid", call->track->pid);
    json_signed(json, "tid", call->track->tid);
    json_number(json, "start_ns", call->start_ns);
    json_number(json, "duration_ns", call->duration_ns);
    json_text(json, "result", attributes->has_returned ? attributes->result : NULL);
    const char *symbol = put_args(json, "args", *call);
    json_text(json, "symbol", symbol);
    json_end(json);
}

void format_args_json(struct buffer *out, const struct item *call)
{
    put_args(&(struct json){.buffer = out}, NULL, *call);
}
