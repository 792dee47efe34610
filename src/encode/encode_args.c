#include "encode/encode_args.h"

#include "base/demangle.h"
#include "encode/encode_params.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    KEY_MAX = 160,
    FLAGS_TEXT_MAX = 1024,

    NOT_AN_ARRAY = POINTEE_MAX_ELEMENTS
};
// Keeps a label that is derived from a text apart from the label of the text itself.
enum {
    DERIVED = 1
};

// Names one scalar: a parameter, or an element of it, or a field of either.
struct path {
    const void *param; // An api_param or an api_choice.
    const char *name;
    const struct api_type *type;
    bool omits_param;
    unsigned element;
    const struct api_field *field;
};

#define PATH_OF(owner, ...) ((struct path){owner, (owner)->name, (owner)->type, __VA_ARGS__})

static uint32_t define_key(struct event_writer *events, struct path path, unsigned variant)
{
    char index[16] = "";
    if (path.element != NOT_AN_ARRAY)
        snprintf(index, sizeof index, "[%u]", path.element);
    char key[KEY_MAX];
    snprintf(key, sizeof key, "%s%s%s%s", path.omits_param ? "" : path.name, index,
             path.field && !path.omits_param ? "." : "", path.field ? path.field->name : "");
    return label_define(events, LABEL_KEY, path.param, variant, key, strlen(key));
}

static ALWAYS_INLINE uint32_t key_for(struct event_writer *events, struct path path)
{
    if (!path.field && path.element == NOT_AN_ARRAY)
        return label_for(events, LABEL_KEY, path.name);
    unsigned field = path.field ? (unsigned)(path.field - path.type->fields) : 0;
    unsigned variant = field * (NOT_AN_ARRAY + 1) + path.element;
    return label_find(events, LABEL_KEY, path.param, variant) ?: define_key(events, path, variant);
}

static void add_enum(struct event_writer *events, uint32_t key, const struct api_type *type,
                     uint64_t value)
{
    const char *name = api_value_name(type, value);
    if (name)
        event_add(events, key, ARG_LABEL, label_for(events, LABEL_VALUE, name));
    else
        event_add(events, key, ARG_UNSIGNED, value);
}

static void add_flags(struct event_writer *events, uint32_t key, const struct api_type *type,
                      uint64_t bits)
{
    if (bits == 0 || api_value_name(type, bits)) {
        add_enum(events, key, type, bits);
        return;
    }
    char text[FLAGS_TEXT_MAX + KEY_MAX];
    size_t length = 0;
    // Largest first, because some names cover several bits.
    for (size_t i = type->count; i-- > 0 && length < FLAGS_TEXT_MAX;) {
        uint64_t value = type->values[i].value;
        if (value && (bits & value) == value) {
            length += (size_t)snprintf(text + length, KEY_MAX / 2, "|%s", type->values[i].name);
            bits &= ~value;
        }
    }
    if (bits)
        length += (size_t)snprintf(text + length, KEY_MAX / 2, "|0x%" PRIx64, bits);
    event_add_text(events, key, text + 1, length - 1);
}

void encode_hexadecimal(struct event_writer *events, uint32_t key, struct bytes bytes, bool is_cut)
{
    char text[2 * KERNEL_PARAM_MAX_BYTES + sizeof "..."];
    size_t length = 2 * min_u64(bytes.size, KERNEL_PARAM_MAX_BYTES);
    for (size_t i = 0; i < length; i++)
        text[i] = "0123456789abcdef"[i % 2 ? bytes.data[i / 2] & 15 : bytes.data[i / 2] >> 4];
    memcpy(text + length, "...", sizeof "...");
    event_add_text(events, key, text, length + (is_cut ? strlen("...") : 0));
}

static uint64_t widened_float(uint32_t bits)
{
    float narrow;
    memcpy(&narrow, &bits, sizeof narrow);
    double wide = narrow;
    uint64_t wide_bits;
    memcpy(&wide_bits, &wide, sizeof wide_bits);
    return wide_bits;
}

static void add_scalar(struct event_writer *events, uint32_t key, const struct api_type *type,
                       const uint8_t *bytes)
{
    if (type->kind == API_BYTES) {
        encode_hexadecimal(events, key, (struct bytes){bytes, type->size}, false);
        return;
    }
    uint64_t value = load_integer(bytes, type->size);
    switch (type->kind) {
    case API_SIGNED:
        event_add(events, key, ARG_SIGNED, (uint64_t)(int64_t)(int32_t)value);
        break;
    case API_FLOAT:
        event_add(events, key, ARG_DOUBLE, widened_float((uint32_t)value));
        break;
    case API_ADDRESS:
        event_add(events, key, ARG_ADDRESS, value);
        break;
    case API_ENUM:
        add_enum(events, key, type, value);
        break;
    case API_FLAGS:
        add_flags(events, key, type, value);
        break;
    default:
        event_add(events, key, ARG_UNSIGNED, value);
    }
}

static ALWAYS_INLINE void add_value(struct event_writer *events, struct path path,
                                    const uint8_t *bytes)
{
    const struct api_type *type = path.type;
    if (type->kind != API_STRUCT) {
        add_scalar(events, key_for(events, path), type, bytes);
        return;
    }
    for (path.field = type->fields; path.field < type->fields + type->count; path.field++) {
        const struct api_field *field = path.field;
        if (!field->in_union ||
            load_integer(bytes + field->selector_offset, 4) == field->selector_value)
            add_scalar(events, key_for(events, path), field->type, bytes + field->offset);
    }
}

uint32_t call_name_label(struct event_writer *events, enum label_kind kind, const char *symbol)
{
    return label_find(events, kind, symbol, DERIVED)
               ?: label_define(events, kind, symbol, DERIVED, symbol, api_name_length(symbol));
}

void encode_begin_args(struct event_writer *events, const struct record *record)
{
    const struct api_function *function = &api_functions[record->function];
    const char *symbol = record->name ? names_text(record->name) : function->symbol;
    event_set_name(events, call_name_label(events, LABEL_EVENT, symbol),
                   api_category_name(function->category));
    if (strchr(symbol, '_'))
        event_add_word(events, KEY_SYMBOL, symbol);
    for (size_t i = 0; i < function->arity && !(record->flags & RECORD_BRIEF); i++) {
        const struct api_param *param = &function->params[i];
        if (param->passing == API_VALUE)
            add_value(events, PATH_OF(param, .element = NOT_AN_ARRAY),
                      (const uint8_t *)&record->payload[i]);
        else if (!record->payload[i])
            event_add_word(events, param->name, "NULL");
    }
    if (record->flags & RECORD_UNTIMED)
        event_add_number(events, KEY_UNTIMED, ARG_BOOL, true);
}

uint32_t demangled_label(struct event_writer *events, enum label_kind kind, name_id name)
{
    const char *mangled = names_text(name);
    uint32_t label = label_find(events, kind, mangled, 2 * DERIVED);
    if (label)
        return label;
    char room[NAME_MAX_LENGTH];
    const char *text = demangle(mangled, room, sizeof room);
    return label_define(events, kind, mangled, 2 * DERIVED, text, strlen(text));
}

void encode_kernel_name(struct event_writer *events, name_id name)
{
    event_add_number(events, KEY_KERNEL, ARG_LABEL, demangled_label(events, LABEL_VALUE, name));
}

const char *copy_direction(uint32_t source, uint32_t target)
{
    static const char *const directions[4][4] = {{"HtoH", "HtoD", "HtoA", "HtoU"},
                                                 {"DtoH", "DtoD", "DtoA", "DtoU"},
                                                 {"AtoH", "AtoD", "AtoA", "AtoU"},
                                                 {"UtoH", "UtoD", "UtoA", "UtoU"}};
    return source - 1 < 4 && target - 1 < 4 ? directions[source - 1][target - 1] : NULL;
}

static void add_copy_summary(struct event_writer *events, const struct copy_summary *copy)
{
    const char *direction = copy_direction(copy->source, copy->target);
    if (copy->bytes != UNKNOWN_BYTES)
        event_add_number(events, KEY_BYTES, ARG_UNSIGNED, copy->bytes);
    if (direction)
        event_add_word(events, KEY_DIRECTION, direction);
}

// The key is the name of the enum's value.
static void add_choice(struct event_writer *events, const struct api_choice *choice,
                       const struct pointee *pointee)
{
    struct path path =
        PATH_OF(choice, .element = pointee->element ? pointee->element - 1U : NOT_AN_ARRAY);
    if (pointee->is_unreadable)
        event_add(events, key_for(events, path), ARG_LABEL,
                  label_for(events, LABEL_VALUE, "(unreadable)"));
    else if (api_is_text(choice->type))
        event_add_text(events, key_for(events, path), (const char *)pointee->bytes, pointee->size);
    else
        add_value(events, path, pointee->bytes);
}

static void add_pointee(struct event_writer *events, const struct api_function *function,
                        const struct pointee *pointee)
{
    const struct api_param *param = &function->params[pointee->param];
    const struct api_type *type = param->type;
    if (type->kind == API_CHOICES) {
        add_choice(events, &type->choices[pointee->choice], pointee);
    } else if (pointee->is_unreadable) {
        event_add_word(events, param->name, "(unreadable)");
    } else if (api_is_text(type)) {
        event_add_text(events, label_for(events, LABEL_KEY, param->name),
                       (const char *)pointee->bytes, pointee->size);
    } else if (api_is_array(param)) {
        for (unsigned i = 0; i < pointee->size / type->size; i++)
            add_value(events, PATH_OF(param, .element = i),
                      pointee->bytes + (size_t)i * type->size);
    } else {
        // Every launch then has gridDimX and the rest under the same keys.
        bool omits_param = function->category == API_CATEGORY_launch;
        add_value(events, PATH_OF(param, omits_param, .element = NOT_AN_ARRAY), pointee->bytes);
    }
}

void encode_end_args(struct event_writer *events, struct stack_encoder *stacks,
                     const struct record *begin, const struct record *record)
{
    const struct api_function *function = &api_functions[begin->function];
    add_enum(events, label_for(events, LABEL_KEY, KEY_RESULT),
             api_is_dla(function) ? api_dla_result_type : api_result_type, record->result);
    if (record->name && function->effect != API_ENQUEUES_GRAPH)
        encode_kernel_name(events, record->name);
    if (record->flags & RECORD_CAPTURED)
        event_add_number(events, KEY_CAPTURED, ARG_BOOL, true);

    const uint8_t *at = (const uint8_t *)record->payload;
    if (record->flags & RECORD_HAS_COPY) {
        add_copy_summary(events, (const struct copy_summary *)at);
        at += sizeof(struct copy_summary);
    } else if (function->copy && !record->result && !copy_is_behind_pointers(function->copy)) {
        struct copy_summary copy =
            copy_summarise(&(struct finished_call){function, begin->payload, true});
        add_copy_summary(events, &copy);
    }
    size_t size = record->size - (record->flags & RECORD_HAS_STACK ? sizeof(uint64_t) : 0);
    while (at < (const uint8_t *)record + size) {
        const struct pointee *pointee = (const struct pointee *)at;
        if (pointee->param >= POINTEE_OF_KERNEL)
            encode_kernel_param(events, stacks, pointee);
        else
            add_pointee(events, function, pointee);
        at += sizeof *pointee + round_up(pointee->size, 8);
    }
}
