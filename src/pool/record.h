// What a calling thread leaves for the writer thread. Records hold no pointers to follow.
// A call is a begin record, written before the call is forwarded, and an end record.
#pragma once

#include "api/copies.h"
#include "base/arena/frames.h"

#include <string.h>

enum record_kind {
    RECORD_BEGIN = 1,
    RECORD_END,
    // timeline_record.h has the payloads of these. A callback ends with a RECORD_END.
    RECORD_CALLBACK,
    RECORD_WORK,
    RECORD_LINK,
    RECORD_RANGE,
    RECORD_UNFINISHED, // A work_record that is overdue. It has a start if the device has reached
                       // it.
    RECORD_COLLECTIVE, // See collective_log.h.
};

enum record_flag {
    RECORD_UNTIMED = 1,   // A folded getter failed, so its start is unknown.
    RECORD_CAPTURED = 2,  // The work went into a graph, and did not run.
    RECORD_HAS_COPY = 4,  // The payload starts with a copy_summary.
    RECORD_HAS_STACK = 8, // Its last word is a stack_id.
    RECORD_BRIEF = 16,    // A short cut while recording was off: no arguments, and a coarse time.
};

struct record {
    uint16_t size; // With the payload; a multiple of 8.
    uint8_t kind;
    uint8_t flags;
    union {
        uint32_t function; // Begin: an enum api_id.
        uint32_t result;   // End.
    };
    // The call's place on its thread's stack. It pairs begin and end, and shows when longjmp or
    // an exception has left a call for good.
    uint32_t frame;
    name_id name; // Begin: the symbol of an API_UNKNOWN. End: the kernel or graph_launch.
    uint64_t ticks;
    uint64_t payload[]; // Begin: a word for each argument. End: pointees.
};

// Just below the caller's stack pointer, and so below anything of the caller's.
static inline uint32_t call_frame(uintptr_t callers_stack)
{
    return (uint32_t)callers_stack - 1;
}

// Assigning the whole structure would first fill it with zeros.
static ALWAYS_INLINE void record_set_head(struct record *record, const struct record *head)
{
    record->size = head->size;
    record->kind = head->kind;
    record->flags = head->flags;
    record->function = head->function;
    record->frame = head->frame;
    record->name = head->name;
    record->ticks = head->ticks;
}

// What one pointer argument pointed to. Its bytes follow, padded to a multiple of 8.
struct pointee {
    uint8_t param;
    bool is_unreadable;
    uint16_t size;
    // For API_CHOICES: which one, and the place in its list, from 1.
    uint8_t choice, element;
    _Alignas(8) uint8_t bytes[];
};

// Values of `param` for a kernel's parameters. `element` is the parameter's position.
enum {
    POINTEE_OF_KERNEL = API_MAX_PARAMS, // `choice` is set if its bytes are cut short.
    POINTEE_OF_TARGET, // A pointer_target. In a structure, `choice` counts its words from 1.
    POINTEE_OF_CUT,    // There was no room for the rest.
};

struct pointer_target {
    uint64_t base, size;
    stack_id stack;
    uint32_t kind;
};

enum {
    POINTEE_MAX_ELEMENTS = 8,
    POINTEE_MAX_TEXT = 1024,
    KERNEL_PARAM_MAX_BYTES = 512,
    PAYLOAD_MAX = 4096
};

static inline stack_id record_stack(const struct record *end)
{
    size_t words = (end->size - sizeof *end) / sizeof *end->payload;
    return end->flags & RECORD_HAS_STACK ? (stack_id)end->payload[words - 1] : 0;
}
