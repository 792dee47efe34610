// CUTRACE_ARGS=kernel: a kernel's parameters, and the allocations that they point into.
#include "base/message.h"
#include "preload/driver/driver.h"
#include "preload/ledger/ledger.h"
#include "preload/ledger/spans.h"
#include "preload/session/session.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/source.h"

// The keys of a launch's `extra`.
enum {
    EXTRA_END,
    EXTRA_BUFFER,
    EXTRA_BUFFER_SIZE
};

enum {
    PAYLOAD_ROOM = 3072,
    MOST_PARAMS = 255,
    MOST_EXTRAS = 8,
    LOWEST_ALLOCATION = 1 << 16
};

struct span {
    uint64_t address, size;
};

struct output {
    uint8_t *at, *end;
};

static struct pointee *put(struct output *out, const struct pointee *head, const void *bytes)
{
    size_t size = sizeof *head + round_up(head->size, 8);
    if (size > (size_t)(out->end - out->at))
        return NULL;
    struct pointee *pointee = (struct pointee *)out->at;
    *pointee = *head;
    memcpy(pointee->bytes, bytes, head->size);
    out->at += size;
    return pointee;
}

static uint64_t word_at(uint64_t address, bool is_vouched_for)
{
    return peek_is_readable(address, sizeof address, is_vouched_for)
               ? load_integer(as_pointer(address), 8)
               : 0;
}

static struct span packed_buffer(uint64_t extra)
{
    struct span buffer = {0};
    for (uint64_t key, at = extra;
         at < extra + 16 * (uint64_t)MOST_EXTRAS && (key = word_at(at, false)); at += 16) {
        if (key == EXTRA_BUFFER)
            buffer.address = word_at(at + 8, false);
        else if (key == EXTRA_BUFFER_SIZE)
            buffer.size = word_at(word_at(at + 8, false), false);
    }
    return buffer;
}

// Frameworks pass most pointers inside structures, so every aligned word is tried.
static bool put_targets(struct output *out, const struct pointee *param)
{
    bool has_room = true;
    for (size_t word = 0; has_room && word < param->size / 8U; word++) {
        uint64_t address = load_integer(param->bytes + 8 * word, 8);
        if (address < LOWEST_ALLOCATION)
            continue;
        struct pointer_target target = {0};
        ledger_lock();
        object_id id = spans_find(address);
        if (id) {
            const struct object *object = ledger_at(id);
            target = (struct pointer_target){object->key, object->bytes,
                                             ledger.accounts.log->sites[object->site].key.stack,
                                             object->kind};
        }
        ledger_unlock();
        struct pointee head = {POINTEE_OF_TARGET, .size = sizeof target, .element = param->element,
                               .choice = (uint8_t)(param->size > 8 ? word + 1 : 0)};
        has_room = !id || put(out, &head, &target);
    }
    return has_room;
}

static bool put_param(struct output *out, unsigned position, struct span value)
{
    size_t size = min_u64(value.size, KERNEL_PARAM_MAX_BYTES);
    bool is_readable = size && peek_is_readable(value.address, size, true);
    struct pointee head = {POINTEE_OF_KERNEL, !is_readable, (uint16_t)(is_readable ? size : 0),
                           .element = (uint8_t)position, .choice = size < value.size};
    const struct pointee *param = put(out, &head, is_readable ? as_pointer(value.address) : "");
    return param && put_targets(out, param);
}

static void say_layouts_are_unknown(void)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_warned))
        message_print("CUTRACE_ARGS=kernel records only packed buffers with this driver: use one "
                      "for CUDA 12.4 or later");
}

static size_t write_payload(const struct finished_call *call, uint8_t *start)
{
    uint64_t kernel = place_read(call, call->function->kernel, 0);
    uint64_t pointers = place_read(call, call->function->kernel_params, 0);
    struct span buffer = packed_buffer(place_read(call, call->function->kernel_extra, 0));
    struct output out = {start, start + PAYLOAD_ROOM - sizeof(struct pointee)};
    bool is_whole = true;
    int result = CUDA_SUCCESS;
    for (unsigned position = 0; is_whole && kernel && (pointers || buffer.address); position++) {
        struct span value = {0};
        if ((result = kernel_param_layout(kernel, position, &value.address, &value.size)))
            break;
        if (!pointers)
            value.size = min_u64(value.size, max_u64(buffer.size, value.address) - value.address);
        value.address = pointers ? word_at(pointers + 8 * (uint64_t)position, true)
                                 : buffer.address + value.address;
        is_whole = position < MOST_PARAMS && put_param(&out, position, value);
    }
    if (result == CUDA_ERROR_NOT_SUPPORTED && pointers)
        say_layouts_are_unknown();
    else if (result == CUDA_ERROR_NOT_SUPPORTED)
        is_whole = put_param(&out, 0, buffer);
    out.end += sizeof(struct pointee);
    if (!is_whole)
        put(&out, &(struct pointee){.param = POINTEE_OF_CUT}, "");
    return (size_t)(out.at - start);
}

static size_t payload_room(const struct api_function *function)
{
    return function->kernel_params.size && session_settings()->args == ARGS_KERNEL ? PAYLOAD_ROOM
                                                                                   : 0;
}

const struct source kernel_params_source = {.payload_room = payload_room,
                                            .write_payload = write_payload};
