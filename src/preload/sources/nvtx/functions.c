// The functions that cutrace puts in NVTX's tables.
#include "format/schema.h"
#include "preload/session/session.h"
#include "preload/session/thread_names.h"
#include "preload/sources/collectives/collectives.h"
#include "preload/sources/nvtx/loader.h"
#include "preload/sources/nvtx/ranges.h"
#include "preload/sources/timing/state.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <wchar.h>

enum {
    MESSAGE_ASCII = 1,
    MESSAGE_WIDE,
    MESSAGE_REGISTERED
};
enum {
    PAYLOAD_U64 = 1,
    PAYLOAD_I64,
    PAYLOAD_DOUBLE,
    PAYLOAD_U32,
    PAYLOAD_I32,
    PAYLOAD_FLOAT,
    PAYLOAD_STRUCTURED = (int32_t)0xDFBD0009
};

struct attributes {
    uint16_t version, size;
    uint32_t category;
    uint32_t colour[2];
    int32_t payload_type, reserved;
    union {
        uint64_t u64;
        uint32_t u32;
        int32_t i32;
        double f64;
        float f32;
    } payload;
    int32_t message_type;
    const void *message;
};

static void copy_wide(const wchar_t *wide, char text[RANGE_MAX_TEXT])
{
    size_t length = 0;
    for (; *wide && length + 4 < RANGE_MAX_TEXT; wide++) {
        uint32_t code = (uint32_t)*wide <= 0x10ffff ? (uint32_t)*wide : '?';
        int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        text[length++] = (char)((extra ? 0xff80 >> extra : 0) | code >> 6 * extra);
        while (extra-- > 0)
            text[length++] = (char)(0x80 | (code >> 6 * extra & 0x3f));
    }
    text[length] = '\0';
}

static void copy_message(int type, const void *message, char text[RANGE_MAX_TEXT])
{
    text[0] = '\0';
    if (message && type == MESSAGE_WIDE) {
        copy_wide(message, text);
    } else if (message && (type == MESSAGE_ASCII || type == MESSAGE_REGISTERED)) {
        size_t length = strnlen(message, RANGE_MAX_TEXT - 1);
        memcpy(text, message, length);
        text[length] = '\0';
    }
}

static name_id name_from(int type, const void *message)
{
    char text[RANGE_MAX_TEXT];
    copy_message(type, message, text);
    return names_add(text);
}

static void read_payload(const struct attributes *attributes, struct range_record *range)
{
    static const uint8_t types[] = {0, ARG_UNSIGNED, ARG_SIGNED, ARG_DOUBLE};
    int type = attributes->payload_type;
    double widened = attributes->payload.f32;
    range->payload = attributes->payload.u64;
    if (type == PAYLOAD_U32)
        range->payload = attributes->payload.u32;
    else if (type == PAYLOAD_I32)
        range->payload = (uint64_t)(int64_t)attributes->payload.i32;
    else if (type == PAYLOAD_FLOAT)
        memcpy(&range->payload, &widened, sizeof widened);
    if (type >= PAYLOAD_U64 && type <= PAYLOAD_FLOAT)
        range->payload_type = types[type > PAYLOAD_DOUBLE ? type - PAYLOAD_DOUBLE : type];
}

// A message of type 0 is a struct attributes. The text is left unset past its terminator.
static struct range_record *fill(struct range_record *range, uintptr_t domain, int type,
                                 const void *message)
{
    memset(range, 0, offsetof(struct range_record, text));
    range->domain = ranges_domain_of(domain);
    const struct attributes *attributes = type ? NULL : message;
    if (attributes && attributes->size >= sizeof *attributes) {
        range->category = attributes->category;
        read_payload(attributes, range);
        type = attributes->message_type;
        message = attributes->message;
    }
    copy_message(type, message, range->text);
    return range;
}

static void mark(uintptr_t domain, int type, const void *message)
{
    struct range_record range;
    ranges_mark(fill(&range, domain, type, message));
}

static uint64_t start(uintptr_t domain, int type, const void *message)
{
    struct range_record range;
    return ranges_start(fill(&range, domain, type, message));
}

static const struct nvtx_payload *structured_payload(const struct attributes *attributes)
{
    bool has_one = attributes && attributes->size >= sizeof *attributes &&
                   attributes->payload_type == PAYLOAD_STRUCTURED;
    return has_one ? as_pointer(attributes->payload.u64) : NULL;
}

static int push(uintptr_t domain, int type, const void *message)
{
    struct range_record range;
    ranges_push(fill(&range, domain, type, message));
    if (ranges_are_nccls(range.domain))
        collectives_push(range.text, type ? NULL : structured_payload(message));
    return NO_DEPTH_TRACKING;
}

static int pop_in(uintptr_t domain)
{
    if (ranges_are_nccls(ranges_domain_of(domain)))
        collectives_pop(NULL);
    ranges_pop(ranges_domain_of(domain));
    return NO_DEPTH_TRACKING;
}

static int pop(void)
{
    return pop_in(0);
}

static void stop_in(uintptr_t domain, uint64_t id)
{
    (void)domain;
    ranges_stop(id);
}

// Many programs pass pthread_self() where NVTX asks for the kernel's id.
static void name_thread(uint32_t id, name_id name)
{
    thread_names_set(id == (uint32_t)pthread_self() ? (int)syscall(SYS_gettid) : (int)id, name);
}

// XLA takes a handle for this domain to mean that a profiler wants all of its annotations, and its
// own profiler then gets none. With no tool there is no handle.
static uintptr_t create_domain(name_id name)
{
    bool is_withheld = session_settings()->nvtx != NVTX_ALL && strcmp(names_text(name), "TSL") == 0;
    return is_withheld ? 0 : ranges_domain_named(name) + 1U;
}

// NVTX has most functions three times: for attributes, for narrow text and for wide text.
#define FOR_MESSAGES(suffix, type)                                                                 \
    static void mark_##suffix(const void *message)                                                 \
    {                                                                                              \
        mark(0, type, message);                                                                    \
    }                                                                                              \
    static uint64_t start_##suffix(const void *message)                                            \
    {                                                                                              \
        return start(0, type, message);                                                            \
    }                                                                                              \
    static int push_##suffix(const void *message)                                                  \
    {                                                                                              \
        return push(0, type, message);                                                             \
    }
#define FOR_NAMES(suffix, type)                                                                    \
    static void name_category_in_##suffix(uintptr_t domain, uint32_t category, const void *text)   \
    {                                                                                              \
        ranges_name_category(ranges_domain_of(domain), category, name_from(type, text));           \
    }                                                                                              \
    static void name_category_##suffix(uint32_t category, const void *text)                        \
    {                                                                                              \
        name_category_in_##suffix(0, category, text);                                              \
    }                                                                                              \
    static void name_thread_##suffix(uint32_t id, const void *text)                                \
    {                                                                                              \
        name_thread(id, name_from(type, text));                                                    \
    }                                                                                              \
    static void name_device_##suffix(int device, const void *text)                                 \
    {                                                                                              \
        gpu_name_device(device, name_from(type, text));                                            \
    }                                                                                              \
    static void name_stream_##suffix(uint64_t stream, const void *text)                            \
    {                                                                                              \
        gpu_name_stream(stream, name_from(type, text));                                            \
    }                                                                                              \
    static const char *register_##suffix(uintptr_t domain, const void *text)                       \
    {                                                                                              \
        (void)domain;                                                                              \
        return names_text(name_from(type, text));                                                  \
    }                                                                                              \
    static uintptr_t create_domain_##suffix(const void *text)                                      \
    {                                                                                              \
        return create_domain(name_from(type, text));                                               \
    }
FOR_MESSAGES(attributes, 0)
FOR_MESSAGES(narrow, MESSAGE_ASCII)
FOR_MESSAGES(wide, MESSAGE_WIDE)
FOR_NAMES(narrow, MESSAGE_ASCII)
FOR_NAMES(wide, MESSAGE_WIDE)

static void mark_in(uintptr_t domain, const void *attributes)
{
    mark(domain, 0, attributes);
}

static uint64_t start_in(uintptr_t domain, const void *attributes)
{
    return start(domain, 0, attributes);
}

static int push_in(uintptr_t domain, const void *attributes)
{
    return push(domain, 0, attributes);
}

static void install(const struct nvtx_callbacks *callbacks, int module, void *const *functions,
                    size_t count)
{
    void **entry;
    for (unsigned id = 1; id <= count && (entry = nvtx_entry(callbacks, module, id)); id++)
        if (functions[id - 1])
            *entry = functions[id - 1];
}

// Each list is in the order of its module's callback ids, which start at 1.
void nvtx_install(const struct nvtx_callbacks *callbacks)
{
    static void *const core[] = {mark_attributes,
                                 mark_narrow,
                                 mark_wide,
                                 start_attributes,
                                 start_narrow,
                                 start_wide,
                                 ranges_stop,
                                 push_attributes,
                                 push_narrow,
                                 push_wide,
                                 pop,
                                 name_category_narrow,
                                 name_category_wide,
                                 name_thread_narrow,
                                 name_thread_wide};
    static void *const domains[] = {mark_in,
                                    start_in,
                                    stop_in,
                                    push_in,
                                    pop_in,
                                    NULL,
                                    NULL,
                                    name_category_in_narrow,
                                    name_category_in_wide,
                                    register_narrow,
                                    register_wide,
                                    create_domain_narrow,
                                    create_domain_wide,
                                    NULL,
                                    nvtx_initialize};
    static void *const driver[] = {name_device_narrow, name_device_wide, NULL, NULL,
                                   name_stream_narrow, name_stream_wide};
    static void *const runtime[] = {name_device_narrow, name_device_wide, name_stream_narrow,
                                    name_stream_wide};
    install(callbacks, NVTX_CORE, core, COUNT_OF(core));
    install(callbacks, NVTX_DOMAINS, domains, COUNT_OF(domains));
    install(callbacks, NVTX_CUDA, driver, COUNT_OF(driver));
    install(callbacks, NVTX_RUNTIME, runtime, COUNT_OF(runtime));
}
