// Gives the words of cuda.def their meaning.
#include "api/api.h"

#define SCALAR(name, kind_, size_)                                                                 \
    static const struct api_type type_##name = {.kind = kind_, .size = size_};
SCALAR(u8, API_UNSIGNED, 1)
SCALAR(u16, API_UNSIGNED, 2)
SCALAR(u32, API_UNSIGNED, 4)
SCALAR(u64, API_UNSIGNED, 8)
SCALAR(i32, API_SIGNED, 4)
SCALAR(f32, API_FLOAT, 4)
SCALAR(address32, API_ADDRESS, 4)
SCALAR(address64, API_ADDRESS, 8)
SCALAR(text, API_TEXT, 1)
SCALAR(text_pointer, API_TEXT_POINTER, 8)

#define COMPOUND(name, kind_, size_, member, element, ...)                                         \
    static const struct element members_##name[] = {__VA_ARGS__};                                  \
    static const struct api_type type_##name = {.kind = kind_,                                     \
                                                .size = size_,                                     \
                                                .count = COUNT_OF(members_##name),                 \
                                                .member = members_##name};

#define TABLE_VERSION(version) const int api_table_version = version;
#define NAMED(name, value)                                                                         \
    {                                                                                              \
#name, value                                                                               \
    }
#define ENUM(name, size, ...) COMPOUND(name, API_ENUM, size, values, api_named_value, __VA_ARGS__)
#define FLAGS(name, size, ...) COMPOUND(name, API_FLAGS, size, values, api_named_value, __VA_ARGS__)
#define BYTES(name, size) SCALAR(name, API_BYTES, size)
#define FIELD(path, at, of)                                                                        \
    {                                                                                              \
        .name = (path), .type = &type_##of, .offset = (at)                                         \
    }
#define FIELD_IF(path, at, of, selector, value)                                                    \
    {                                                                                              \
        path, &type_##of, at, true, selector, value                                                \
    }
#define STRUCT(name, size, ...) COMPOUND(name, API_STRUCT, size, fields, api_field, __VA_ARGS__)
#define CHOICE(label, value, how, of, ...)                                                         \
    {                                                                                              \
#label, &type_##of, value, .form = API_##how, __VA_ARGS__                                  \
    }
#define CHOICES(name, ...) COMPOUND(name, API_CHOICES, 0, choices, api_choice, __VA_ARGS__)
#define FUNCTION(...)
#include "api/cuda.def"
#include "api/cudla.def"
#undef CHOICES
#undef TABLE_VERSION
#undef ENUM
#undef FLAGS
#undef BYTES
#undef STRUCT
#undef FUNCTION

const struct api_type *const api_result_type = &type_cudaError;
const struct api_type *const api_dla_result_type = &type_cudlaStatus;
const struct api_type *const api_device_fault_type = &type_device_fault;

#define ARG(index, bytes)                                                                          \
    {                                                                                              \
        .param = (index), .size = (bytes)                                                          \
    }
#define BEHIND(index, at, bytes)                                                                   \
    {                                                                                              \
        .param = (index), .size = (bytes), .behind = true, .offset = (at)                          \
    }
#define PARAM(how, label, of, ...)                                                                 \
    {                                                                                              \
        .name = label, .type = of, .passing = how, __VA_ARGS__                                     \
    }
#define VALUE(name, of) PARAM(API_VALUE, #name, &type_##of)
#define COPIED(name, of) PARAM(API_COPIED, #name, &type_##of)
#define IN(name, of, ...) PARAM(API_IN, #name, &type_##of, __VA_ARGS__)
#define OUT(name, of, ...) PARAM(API_OUT, #name, &type_##of, __VA_ARGS__)
#define NO_PARAMS .arity = 0
#define PARAMS(count, ...)                                                                         \
    .arity = (count), .params = (const struct api_param[]){__VA_ARGS__},                           \
    .param_count = COUNT_OF(((const struct api_param[]){__VA_ARGS__}))
#define COPY(from, to, ...)                                                                        \
    (&(const struct api_copy){.source = API_MEMORY_##from, .target = API_MEMORY_##to, __VA_ARGS__})

const struct api_function api_functions[] = {
#define FUNCTION(symbol_, name_, category_, role_, ...)                                            \
    {.symbol = #symbol_,                                                                           \
     .name = #name_,                                                                               \
     .base = API_##name_,                                                                          \
     .category = API_CATEGORY_##category_,                                                         \
     .role = API_##role_,                                                                          \
     __VA_ARGS__},
#include "api/rows.h"
    [API_UNKNOWN] = {.symbol = "(unknown)",
                     .name = "(unknown)",
                     .base = API_UNKNOWN,
                     .undeclared = true},
};

const uint16_t api_getter_functions[] = {
#define FUNCTION(symbol, name, category, role, ...) API_IF_GETTER(role, API_##symbol, )
#include "api/rows.h"
};
