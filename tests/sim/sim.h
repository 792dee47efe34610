// The inside of the simulated driver. Device memory is host memory, and each stream that has
// real work gets a thread. Objects are never freed, so a stale handle is refused and not a crash.
#pragma once

#include "api/api.h"
#include "driver.h"

#include <pthread.h>
#include <stdatomic.h>

#define INTERNAL __attribute__((visibility("hidden")))

enum {
    DEVICE_COUNT = 2
};
#define DEVICE_MEMORY (UINT64_C(1) << 30)

enum kind {
    DEAD,
    CONTEXT = 0x51c0,
    MODULE,
    FUNCTION_HANDLE,
    KERNEL_HANDLE,
    STREAM,
    EVENT,
    GRAPH,
    EXECUTABLE
};

struct object {
    _Atomic enum kind kind;
    struct context *context;
    struct object *next;
    uint64_t id;
};

struct operation {
    void (*run)(const struct operation *operation);
    struct stream *stream;
    void *target;
    const void *source;
    uint64_t size;
    CUfunction kernel;
    host_function *host;
    stream_callback *callback;
    bool runs_after_error;
    enum node_type type; // That it has in a graph.
    unsigned shape[7];   // Of a kernel: its grid, its block and its shared bytes.
    bool overlaps;
    struct operation *next;
};

struct node {
    struct operation work;
    struct graph *graph, *child;
    const struct node *original; // That it is a copy of.
    size_t position;
    bool is_disabled, is_device_updatable;
    struct node *next;
};

struct edge {
    struct node *from, *to;
    struct edge_data data;
};

// An executable is a copy of its graph.
struct graph {
    struct object object;
    struct node *first, *last;
    struct edge *edges;
    size_t node_count, edge_count;
    struct user_object *owned;
    uint64_t launches, finished_launches;
};

struct stream {
    struct object object;
    unsigned flags;
    bool has_worker;
    _Atomic unsigned long timed_records;
    struct operation *first, *last; // The first is running, or about to.
    struct graph *capture;
    bool is_capture_ruined;
    int capture_mode;
    pthread_t capturer;
};

struct context {
    struct object object;
    int device;
    unsigned flags;
    _Atomic int sticky_error;
    struct stream *legacy_stream;
    struct context *primary;      // Of a green context.
    _Atomic(const void *) thread; // The last on which a green context was current.
};

enum allocation_kind {
    PLAIN = 1 << 0,
    MANAGED = 1 << 1,
    PINNED = 1 << 2,
    REGISTERED = 1 << 3,
    POOLED = 1 << 4,
    SHARED = 1 << 5,
    ARRAY = 1 << 6,
    MIPMAP = 1 << 7,
    EXTERNAL = 1 << 8,
    PHYSICAL = 1 << 9,
    MAPPING = 1 << 10,
    RESERVATION = 1 << 11,
    OTHER_HANDLE = 1 << 12,
};
enum {
    ON_HOST = DEVICE_COUNT
};

struct allocation {
    struct allocation *next;
    const struct context *context; // NULL if it outlives contexts.
    enum allocation_kind kind;
    int device;
    int references;
    bool synchronizes;
    struct allocation *physical;
    CUdeviceptr address;
    size_t size;
    size_t charged; // Of the device's memory.
    size_t room;
    _Alignas(16) char bytes[];
};

// What a call needs before the driver will run it.
enum need {
    NEEDS_NOTHING,
    NEEDS_INIT,
    NEEDS_CONTEXT
};

// For the simulated CUPTI: has the function called at the start of every call.
void sim_watch_calls(void (*function)(const struct api_function *));

INTERNAL int sim_enter(enum api_id id, enum need need);
#define REQUIRE(condition, status)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return (status);                                                                       \
    } while (0)
#define PASS_ON(call)                                                                              \
    do {                                                                                           \
        int failure = (call);                                                                      \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)
#define ENTER(symbol, need) PASS_ON(sim_enter(API_##symbol, need))

// One lock guards every list and queue, and one condition announces every change.
INTERNAL extern pthread_mutex_t sim_lock;
INTERNAL extern pthread_cond_t sim_changed;
INTERNAL extern _Atomic(struct object *) sim_objects;
INTERNAL extern __thread bool sim_is_in_callback;
INTERNAL extern _Atomic int sim_active_captures;
INTERNAL extern void *const sim_addresses[API_FUNCTION_COUNT];

INTERNAL pthread_mutex_t *sim_take_lock(void);
INTERNAL void sim_unlock(pthread_mutex_t **held);
#define LOCKED()                                                                                   \
    pthread_mutex_t *held __attribute__((cleanup(sim_unlock), unused)) = sim_take_lock()

INTERNAL void *sim_create(enum kind kind, size_t size, struct context *context);
INTERNAL bool sim_is(const void *handle, enum kind kind);
INTERNAL struct context *sim_current_context(void);
// These expect the lock. An `address` of zero gets storage of its own.
INTERNAL int sim_allocate(struct allocation wanted, void *address_out);
INTERNAL struct allocation *sim_allocation_at(CUdeviceptr address, unsigned kinds);
INTERNAL struct allocation *sim_allocation_holding(CUdeviceptr address);
INTERNAL void sim_drop_reference(struct allocation *allocation);
INTERNAL void sim_free_memory_of(const struct context *context);
INTERNAL extern struct allocation *sim_allocations;
// These take it.
INTERNAL int sim_make(enum allocation_kind kind, size_t size, void *address_out);
INTERNAL int sim_release(CUdeviceptr address, unsigned kinds);
INTERNAL int sim_run_memory_node(const struct operation *node);

INTERNAL void sim_dump_core_of_fault(void);

// NULL for a bad handle.
INTERNAL struct stream *sim_stream(CUstream handle, bool per_thread);
// An operation with nothing to run only checks the rules.
INTERNAL int sim_enqueue(struct stream *stream, struct operation operation);
INTERNAL bool sim_is_idle(const struct stream *stream);
INTERNAL int sim_wait_for_stream(struct stream *stream);
INTERNAL int sim_describe_launch(const struct launch_config *config, CUfunction function,
                                 void **arguments, struct operation *operation);
INTERNAL int sim_record(struct stream *stream, CUevent event);

// These expect the lock.
INTERNAL void sim_wait_for_context(const struct context *context);
INTERNAL void sim_capture(struct stream *stream, struct operation operation);
INTERNAL struct node *sim_add_node(struct graph *graph, struct operation work);
INTERNAL void sim_add_edge(struct graph *graph, struct edge edge);
INTERNAL struct graph *sim_copy_graph(const struct graph *graph, enum kind kind);
INTERNAL struct node *sim_copy_of(const struct node *original, const struct graph *copy);
INTERNAL void sim_destroy_graph(struct graph *graph);
INTERNAL void sim_share_objects(struct graph *taker, const struct graph *giver);
INTERNAL int sim_set_kernel(struct node *node, const struct kernel_node *params);

// These two expect the lock to be held. Each ruins the captures that forbid the call.
INTERNAL int sim_check_unsafe_call(void);
INTERNAL int sim_check_legacy_stream_use(const struct stream *stream);
