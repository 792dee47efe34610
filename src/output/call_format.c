#include "output/call_format.h"

#include "output/text.h"

#include <inttypes.h>
#include <math.h>

static void append_double(struct buffer *out, uint64_t bits, bool as_json)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    const char *quote = as_json && !isfinite(value) ? "\"" : "";
    buffer_printf(out, "%s%.*g%s", quote, as_json ? 9 : 6, value, quote);
}

static void append_value(struct buffer *out, const struct trace_arg *arg, bool as_json)
{
    switch (arg->type) {
    case ARG_BOOL:
        append_word(out, arg->value ? "true" : "false");
        break;
    case ARG_SIGNED:
        buffer_printf(out, "%" PRId64, (int64_t)arg->value);
        break;
    case ARG_DOUBLE:
        append_double(out, arg->value, as_json);
        break;
    case ARG_ADDRESS:
        // A string in JSON, because many readers lose integers above 2^53.
        buffer_printf(out, as_json ? "\"0x%" PRIx64 "\"" : "0x%" PRIx64, arg->value);
        break;
    case ARG_TEXT:
    case ARG_LABEL: {
        bool is_constant = arg->type == ARG_LABEL && strcmp(arg->key, KEY_KERNEL) != 0;
        enum quoting for_people = is_constant ? QUOTE_NONE : QUOTE_C;
        append_text(out, arg->text, arg->length, as_json ? QUOTE_JSON : for_people);
        break;
    }
    default:
        buffer_printf(out, "%" PRIu64, arg->value);
    }
}

// Returns the exact symbol, which like the result is shown apart from the arguments.
static const char *append_args(struct buffer *out, struct call_reader *reader, struct item call,
                               bool as_json)
{
    const char *symbol = call.name;
    const char *separator = "";
    for (struct trace_arg arg; item_next_arg(reader, &call, &arg);) {
        if (strcmp(arg.key, KEY_SYMBOL) == 0 && arg.type == ARG_LABEL) {
            symbol = arg.text;
        } else if (strcmp(arg.key, KEY_RESULT) != 0 && strcmp(arg.key, KEY_STACK) != 0 &&
                   strcmp(arg.key, KEY_STACK_ID) != 0) {
            append_word(out, separator);
            append_text(out, arg.key, strlen(arg.key), as_json ? QUOTE_JSON : QUOTE_NONE);
            append_word(out, as_json ? ": " : "=");
            append_value(out, &arg, as_json);
            separator = ", ";
        }
    }
    return symbol;
}

static void append_plain(struct buffer *out, const char *before, const char *text)
{
    append_word(out, before);
    append_text(out, text, strlen(text), QUOTE_NONE);
}

void format_call_text(struct buffer *out, struct call_reader *reader, const struct item *call,
                      const struct outcome *outcome, uint64_t origin_ns)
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
    const char *symbol = append_args(out, reader, *call, false);
    append_word(out, ")");
    if (call->kind == ITEM_CALL)
        append_plain(out, " = ", outcome->has_returned ? outcome->result : "(never returned)");
    buffer_printf(out, " <%s>", format_duration(call->duration_ns).text);
    if (symbol != call->name)
        append_plain(out, " via ", symbol);
}

void format_call_json(struct buffer *out, struct call_reader *reader, const struct item *call,
                      const struct outcome *outcome)
{
    append_json(out, "{\"name\": ", call->name);
    append_json(out, ", \"category\": ", call->category);
    append_json(out, ", \"thread\": ", call->track->name);
    buffer_printf(
        out, ", \"pid\": %d, \"tid\": %d, \"start_ns\": %" PRIu64 ", \"duration_ns\": %" PRIu64,
        call->track->pid, call->track->tid, call->start_ns, call->duration_ns);
    if (outcome->has_returned)
        append_json(out, ", \"result\": ", outcome->result);
    else
        append_word(out, ", \"result\": null");
    append_word(out, ", \"args\": {");
    const char *symbol = append_args(out, reader, *call, true);
    append_json(out, "}, \"symbol\": ", symbol);
    append_word(out, "}");
}

void format_args_json(struct buffer *out, struct call_reader *reader, const struct item *call)
{
    append_word(out, "{");
    append_args(out, reader, *call, true);
    append_word(out, "}");
}
