// The words and field numbers of the ledger's part of a trace. docs/format.md explains them.
#pragma once

#include "base/common.h"

enum kind_class {
    CLASS_MEMORY,
    CLASS_VIEW, // It has a size, but that memory is counted elsewhere or does not exist.
    CLASS_HANDLE,
    CLASS_INCIDENT,
};

// Traces hold a kind's position in this list, so new ones go at the end.
// clang-format off
#define MEMORY_KINDS(X) \
    X(device, MEMORY) X(pitched, MEMORY) X(managed, MEMORY) X(pinned, MEMORY) \
    X(registered, MEMORY) X(array, MEMORY) X(mipmap, MEMORY) X(async, MEMORY) X(virtual, MEMORY) \
    X(graph_memory, MEMORY) X(ipc, MEMORY) X(external, MEMORY) \
    X(external_buffer, VIEW) X(external_mipmap, VIEW) X(mapping, VIEW) X(reservation, VIEW) \
    X(tensor, VIEW) \
    X(retain, HANDLE) X(context, HANDLE) X(stream, HANDLE) X(event, HANDLE) X(module, HANDLE) \
    X(library, HANDLE) X(graph, HANDLE) X(graph_exec, HANDLE) X(link_state, HANDLE) \
    X(texture, HANDLE) X(surface, HANDLE) X(pool, HANDLE) X(semaphore, HANDLE) \
    X(multicast, HANDLE) \
    X(double_free, INCIDENT) X(unknown_free, INCIDENT) X(wrong_free, INCIDENT) \
    X(out_of_memory, INCIDENT) \
    X(dla_device, HANDLE) X(dla_module, HANDLE) X(dla_memory, VIEW) \
    X(pinning, INCIDENT)
// clang-format on

enum memory_kind {
#define X(name, class) KIND_##name,
    MEMORY_KINDS(X)
#undef X
    KIND_COUNT
};

static inline const char *kind_name(enum memory_kind kind)
{
#define X(name, class) #name,
    static const char *const names[] = {MEMORY_KINDS(X)};
#undef X
    return names[kind];
}

static inline enum kind_class kind_class(enum memory_kind kind)
{
#define X(name, class) CLASS_##class,
    static const uint8_t classes[] = {MEMORY_KINDS(X)};
#undef X
    return classes[kind];
}

enum {
    MAX_DEVICES = 64,
    DEVICE_NONE = MAX_DEVICES, // Host memory, or a handle that belongs to no device.
    MAX_SITES = 1 << 17,
    MAX_PINS = 5, // Reported before each time that a pool runs out.
};

// Whether the driver's count of used memory includes it. Managed memory may be anywhere.
static inline bool kind_fills_device(enum memory_kind kind, unsigned device)
{
    return kind_class(kind) == CLASS_MEMORY && kind != KIND_managed && device != DEVICE_NONE;
}

enum change {
    CHANGE_MADE,
    CHANGE_FREED,
    CHANGE_BY_CONTEXT, // Released by its context's teardown.
    CHANGE_BY_EXIT,    // Released while Python shut down.
    CHANGE_COUNT
};

struct tally {
    uint64_t bytes;
    uint64_t count;
};

// PACKET_LEDGER holds one of these.
enum {
    LEDGER_BINARY = 1,
    LEDGER_FRAME = 2,
    LEDGER_STACK = 3,
    LEDGER_SITE = 4,
    LEDGER_HISTORY = 5,
    LEDGER_SUMS = 6,
    LEDGER_READING = 7,
    LEDGER_TREND = 8, // Only on the way from a ring to `top`.
};
enum {
    DEFINITION_ID = 1,

    BINARY_PATH = 2,
    BINARY_BUILD_ID = 3,
    BINARY_FILE_SIZE = 4,
    BINARY_MODIFIED = 5,

    FRAME_BINARY = 2,
    FRAME_OFFSET = 3,
    FRAME_FUNCTION = 4,
    FRAME_FILE = 5,
    FRAME_LINE = 6,
    FRAME_CLASS = 7,

    STACK_FRAMES = 2,

    SITE_KIND = 2,
    SITE_DEVICE = 3,
    SITE_CALL = 4,
    SITE_STACK = 5,
    SITE_ALLOCATION = 6,
    SITE_FIRST_FREE = 7,
    SITE_IS_CACHE = 8,
    SITE_WAS_TORN_DOWN = 9,
    SITE_IS_REST = 10,
};
enum {
    HISTORY_START = 1,
    HISTORY_CHANGES = 2,

    SUMS_SITE = 1,
    SUMS_TIME = 2,
    SUMS_TALLIES = 3,
    SUMS_ARE_TOTALS = 4,

    READING_TIME = 1,
    READING_DEVICE = 2,
    READING_USED = 3,
    READING_CAPACITY = 4,
    READING_UNEXPLAINED = 5,

    TREND_SITE = 1, // Or else it is of all the tensors of a device.
    TREND_DEVICE = 2,
    TREND_STRUCTURE = 3,
};
