// The driver's functions, their parameters and their types, as constant data made from cuda.def
// and cudla.def.
// Any thread may use it.
#pragma once

#include "base/common.h"

enum {
    API_MAX_PARAMS = 16,

    CUDA_SUCCESS = 0,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_NOT_SUPPORTED = 801,
};

enum api_kind {
    API_UNSIGNED,
    API_SIGNED,
    API_FLOAT,
    API_ADDRESS,
    API_ENUM,
    API_FLAGS,
    API_BYTES,
    API_STRUCT,
    API_TEXT,
    API_TEXT_POINTER,
    API_CHOICES,
};

struct api_named_value {
    const char *name;
    uint32_t value;
};

struct api_field {
    const char *name;
    const struct api_type *type;
    uint16_t offset;
    // A union's member is present only if the 32-bit selector holds `selector_value`.
    bool in_union;
    uint16_t selector_offset;
    uint16_t selector_value;
};

enum api_form {
    API_WORD, // The pointer itself holds the value.
    API_ONE,
    API_LIST
};

// What a `void *` is while the enum beside it has this value.
struct api_choice {
    const char *name;
    const struct api_type *type;
    uint32_t selector;
    uint8_t form;
    // The selector of the option that gives a list's length. Else its capacity does.
    uint8_t counter;
};

struct api_type {
    uint8_t kind;
    uint16_t size;
    uint16_t count;
    union {
        const struct api_named_value *values; // Sorted by value.
        const struct api_field *fields;
        const struct api_choice *choices;
    };
};

// Where a call holds an integer: in an argument, or at an offset behind it. No size, no place.
struct api_place {
    uint8_t param;
    uint8_t size;
    bool behind;
    uint16_t offset;
};

enum api_passing {
    API_VALUE,  // Fits in a register.
    API_COPIED, // A larger structure, passed by value.
    API_IN,
    API_OUT,
};

struct api_param {
    const char *name;
    const struct api_type *type;
    uint8_t passing;
    // An array has `length` plus `extra_length` elements. With neither, it is not an array.
    int8_t extra_length;
    struct api_place length;
    // Set for an array that a structure points to, and for API_CHOICES. Those follow the real
    // parameters.
    struct api_place address;
    // For API_CHOICES. With a `length`, these and `address` are the first places of arrays.
    struct api_place selector, capacity;
};

// clang-format off
#define API_CATEGORIES(X) \
    X(other) X(launch) X(graph_launch) X(copy) X(memset) X(sync) X(lookup) X(interop) X(graph) \
    X(memory) X(stream) X(event) X(module) X(context) X(device) X(dla)
// clang-format on

enum api_category {
#define X(name) API_CATEGORY_##name,
    API_CATEGORIES(X)
#undef X
};

enum api_role {
    API_PLAIN,
    API_GETTER, // Pure and quick, so it may be folded.
};

// What a call does when it succeeds.
enum api_effect {
    API_NO_EFFECT,
    // These four are the categories launch, graph_launch, copy and memset.
    API_ENQUEUES_KERNEL,
    API_ENQUEUES_GRAPH,
    API_ENQUEUES_COPY,
    API_ENQUEUES_FILL,
    API_ENQUEUES_CALLBACK,
    API_RECORDS_EVENT,
    API_ENQUEUES_EVENT_WAIT,
    API_ENQUEUES_VALUE_WAIT,
    API_WAITS_FOR_STREAM,
    API_WAITS_FOR_CONTEXT,
    API_WAITS_FOR_EVENT,
    API_QUERIES_STREAM,
    API_QUERIES_EVENT,
    // These two leave out the stream-ordered calls, which are cheap.
    API_ALLOCATES,
    API_FREES,
    API_LOADS_CODE,
    API_MANAGES_CODE, // Unloads code, or gives another handle to code that may be loaded already.
    API_FINDS_FUNCTION,
    API_CREATES_STREAM,
    API_RETAINS_CONTEXT,
    API_CREATES_CONTEXT,
    API_SETS_CONTEXT,
    API_PUSHES_CONTEXT,
    API_POPS_CONTEXT,
    API_EFFECT_COUNT
};

// The values of CUmemorytype.
enum api_memory {
    API_MEMORY_NONE, // The source of a fill.
    API_MEMORY_HOST,
    API_MEMORY_DEVICE,
    API_MEMORY_ARRAY,
    API_MEMORY_UNIFIED
};

struct api_copy {
    uint8_t source;
    uint8_t target;
    struct api_place source_type; // Overrides `source`.
    struct api_place target_type;
    struct api_place source_host, target_host;
    struct api_place source_device, target_device; // A unified address is in these too.
    uint8_t element_size;                          // Of a fill, whose width is in elements.
    struct api_place width, height, depth;
    struct api_place batch; // If set, `width` is the first of this many sizes.
};

struct api_function {
    const char *symbol;
    const char *name; // Without version and stream suffixes.
    const struct api_param *params;
    const struct api_copy *copy;
    const char *work_name; // For a launch of something other than a kernel.
    uint16_t base; // The id of the symbol that is `name`, which stands for all of that name.
    uint8_t arity;
    uint8_t param_count;
    uint8_t category;
    uint8_t role;
    uint8_t effect;
    bool blocks : 1;   // A wait, or a copy or fill that is not asynchronous.
    bool may_fail : 1; // Programs call it to find something out, and expect errors.
    bool per_thread_stream : 1;
    bool undeclared : 1; // Nothing is known of its parameters.
    struct api_place kernel, kernel_params, kernel_extra;
    struct api_place stream;
};

enum api_id {
#define FUNCTION(symbol, ...) API_##symbol,
#include "api/rows.h"
    API_FUNCTION_COUNT,
    API_UNKNOWN = API_FUNCTION_COUNT, // An entry point newer than the table.
};

#define API_IF_GETTER(role, ...) API_IF_GETTER_##role(__VA_ARGS__)
#define API_IF_GETTER_GETTER(...) __VA_ARGS__
#define API_IF_GETTER_PLAIN(...)

enum api_getter {
#define FUNCTION(symbol, name, category, role, ...) API_IF_GETTER(role, API_GETTER_##symbol, )
#include "api/rows.h"
    API_GETTER_COUNT
};

extern const struct api_function api_functions[API_FUNCTION_COUNT + 1];
extern const uint16_t api_getter_functions[API_GETTER_COUNT];
extern const struct api_type *const api_result_type, *const api_dla_result_type;
extern const struct api_type *const api_device_fault_type;
extern const int api_table_version;

enum api_id api_find(const char *symbol);
// NULL for an unknown name. All symbols of a name agree on `effect`, `blocks` and `may_fail`.
const struct api_function *api_find_name(const char *name);
// Whether the context or the process cannot go on after this result of a driver call.
bool api_is_device_fault(uint32_t result);
const char *api_category_name(enum api_category category);
// NULL if the enum has no such value.
const char *api_value_name(const struct api_type *type, uint64_t value);
// The length of a symbol without its version and stream suffixes.
size_t api_name_length(const char *symbol);

// These two call nothing, because dlsym needs them before sanitizers and allocators are ready.
static ALWAYS_INLINE bool api_is_dla_name(const char *name)
{
    return name[0] == 'c' && name[1] == 'u' && name[2] == 'd' && name[3] == 'l' && name[4] == 'a';
}

// The driver's names and cuDLA's. This leaves out the debugger's cudbg* and the runtime's cuda*.
static ALWAYS_INLINE bool api_is_traced_name(const char *name)
{
    return name && name[0] == 'c' && name[1] == 'u' &&
           ((name[2] >= 'A' && name[2] <= 'Z') || api_is_dla_name(name));
}

static inline bool api_is_dla(const struct api_function *function)
{
    return api_is_dla_name(function->symbol);
}

// A query that finds work unfinished has not failed.
static inline bool api_is_error(uint32_t result)
{
    return result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
}

static inline bool api_is_array(const struct api_param *param)
{
    return param->length.size || param->extra_length;
}

static inline bool api_is_text(const struct api_type *type)
{
    return type->kind == API_TEXT || type->kind == API_TEXT_POINTER;
}
