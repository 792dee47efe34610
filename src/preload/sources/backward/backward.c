#include "preload/sources/backward/backward.h"

#include "base/arena/notes.h"
#include "base/map.h"
#include "base/os/clock.h"
#include "base/os/shield.h"
#include "format/schema.h"
#include "preload/budget/budget.h"
#include "preload/hook/abi.h"
#include "preload/session/session.h"
#include "preload/sources/backward/forward_calls.h"
#include "preload/sources/places/places.h"
#include "preload/unwind/capture.h"
#include "preload/unwind/modules.h"

#include <errno.h>

#define NEXT_NUMBER "_ZN2at15sequence_number17get_and_incrementEv"
#define THREAD_NUMBER "_ZN2at14RecordFunction15currentThreadIdEv"
#define CURRENT_NODE "_ZN5torch8autograd16get_current_nodeEv"
#define EXECUTE                                                                                    \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"     \
    "EEbbbS7_"
#define WITH_GRAPH_TASK                                                                            \
    "_ZN5torch8autograd6Engine23execute_with_graph_taskERKSt10shared_ptrINS0_9GraphTaskEE"

// AccumulateGrad has this number, since no forward call makes it.
#define NO_NUMBER UINT64_MAX

enum {
    // With the wrong layout, no node is ever found.
    MOST_MISSES = 256,
    // Each node shifts the context by this much, so it holds the last 16.
    CONTEXT_SHIFT = 4,
    MOST_FORWARD_FRAMES = 160,
    MOST_CALL_FRAMES = 32
};

// No name says what a function returns. So the type of a node's pointer is told by the name of a
// function that takes one. Both kinds have their count 8 bytes into the word at `counted`.
static const struct node_layout {
    const char *witness;
    uint8_t counted, number, thread;
} layouts[] = {
    {WITH_GRAPH_TASK "S2_INS0_4NodeEEONS0_11InputBufferE", 1, 24, 48},
    {WITH_GRAPH_TASK "N3c1013intrusive_ptrINS0_4NodeENS7_6detail34intrusive_target_default_null_"
                     "typeIS9_EEEEONS0_11InputBufferE",
     0, 16, 40},
};

// Too large for registers, so it is returned as C++ returns a smart pointer.
struct node_pointer {
    char *words[3];
};

HOT_DATA static _Atomic(uint64_t (*)(void)) next_number;
HOT_DATA static _Atomic(const struct node_layout *) layout; // NULL if nothing is followed.
static uint64_t (*_Atomic thread_number)(void);
static struct node_pointer (*_Atomic current_node)(void);
static _Atomic(void *) execute;
static _Atomic unsigned misses;
static _Atomic bool has_found_node;

// The stack of the latest call of backward(), while only one thread makes them.
static _Atomic stack_id backward_call;
static _Atomic uint64_t backward_caller;
static _Atomic bool has_several_callers;

// The latest, each interned.
struct joining {
    stack_id own, forward, call, whole;
};
static _Atomic arena_id joinings[1 << 12];

static THREAD_LOCAL uint64_t own_number, own_context;

static void give_up(void)
{
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    atomic_store(&layout, NULL);
    if (!atomic_flag_test_and_set(&has_said))
        notes_post(&(struct note){.title = NOTE_UNKNOWN_TORCH});
}

static uint64_t return_zero(void)
{
    return 0;
}

static void *find_function(const char *name, struct module *module)
{
    *module = module_defining(name, module_of_cutrace().position);
    return module_function(module, name);
}

static COLD_CODE void *find_autograd(void)
{
    int saved_errno = errno;
    struct module module;
    void *target = find_function(NEXT_NUMBER, &module);
    thread_number = module_function(&module, THREAD_NUMBER);
    current_node = module_function(&module, CURRENT_NODE);
    const struct node_layout *found = NULL;
    for (size_t i = 0; i < COUNT_OF(layouts) && thread_number && current_node; i++)
        found = module_function(&module, layouts[i].witness) ? &layouts[i] : found;
    session_prepare();
    enum stacks_mode mode = session_settings()->stacks;
    if (mode != STACKS_NONE && mode != STACKS_MINIMAL && found)
        atomic_store(&layout, found);
    else if (!found)
        give_up();
    atomic_store(&next_number, target);
    errno = saved_errno;
    return target ?: (void *)return_zero;
}

// The engine holds the node twice meanwhile, so this reference is never the last.
static bool name_current_node(struct node_name *name)
{
    const struct node_layout *known = atomic_load(&layout);
    struct node_pointer node = known ? current_node() : (struct node_pointer){{NULL}};
    if (!node.words[0])
        return false;
    *name = (struct node_name){load_integer(node.words[0] + known->thread, sizeof(uint64_t)),
                               load_integer(node.words[0] + known->number, sizeof(uint64_t))};
    void *count = node.words[known->counted] + sizeof(void *);
    if (known->counted)
        atomic_fetch_sub((_Atomic int *)count, 1);
    else
        atomic_fetch_sub((_Atomic uint64_t *)count, 1);
    return true;
}

static stack_id forward_of(struct node_name node)
{
    stack_id stack = 0;
    if (node.number == NO_NUMBER)
        return atomic_load(&backward_call);
    if (forward_calls_find(node, &stack))
        atomic_store_explicit(&has_found_node, true, memory_order_relaxed);
    else if (!atomic_load(&has_found_node) && atomic_fetch_add(&misses, 1) == MOST_MISSES)
        give_up();
    return stack;
}

bool backward_lacks_forward(void)
{
    struct node_name node;
    return name_current_node(&node) && node.number != NO_NUMBER && !forward_of(node);
}

static bool is_remark(frame_id id)
{
    const struct frame *frame = interned_bytes(id);
    return !frame->binary && !frame->file;
}

static stack_id join(stack_id first, const char *remark, stack_id second, size_t most_of_second)
{
    size_t inner_count, outer_count = 0;
    const frame_id *inner = stack_frames(first, &inner_count),
                   *outer = second ? stack_frames(second, &outer_count) : inner;
    outer_count = min_u64(outer_count, most_of_second);
    inner_count = min_u64(inner_count, STACK_MAX_FRAMES - 1 - outer_count);
    inner_count -= inner_count && is_remark(inner[inner_count - 1]);
    frame_id frames[STACK_MAX_FRAMES];
    memcpy(frames, inner, inner_count * sizeof *frames);
    frames[inner_count] = frame_add_remark(remark);
    memcpy(frames + inner_count + 1, outer, outer_count * sizeof *frames);
    size_t size = (inner_count + 1 + outer_count) * sizeof *frames;
    return frames[inner_count] ? intern(frames, size, STACKS_ARENA_LIMIT) ?: first : first;
}

static stack_id extend(stack_id stack, bool adds_call)
{
    struct node_name node;
    if (!stack || !name_current_node(&node))
        return stack;
    stack_id call = atomic_load(&backward_call), forward = forward_of(node) ?: call;
    struct joining wanted = {stack, forward, adds_call && call != forward ? call : 0, 0};
    _Atomic arena_id *place =
        &joinings[hash_integer(((uint64_t)stack << 32 | forward) + wanted.call) %
                  COUNT_OF(joinings)];
    arena_id known = atomic_load(place);
    if (known && memcmp(interned_bytes(known), &wanted, offsetof(struct joining, whole)) == 0)
        return ((const struct joining *)interned_bytes(known))->whole;
    wanted.whole = join(stack, REMARK_OF_BACKWARD, forward, MOST_FORWARD_FRAMES);
    if (wanted.call)
        wanted.whole = join(wanted.whole, REMARK_OF_BACKWARD_CALL, call, MOST_CALL_FRAMES);
    atomic_store(place, intern(&wanted, sizeof wanted, STACKS_ARENA_LIMIT));
    return wanted.whole;
}

static stack_id extend_stack(stack_id stack)
{
    return extend(stack, false);
}

stack_id backward_extend_with_its_call(stack_id stack)
{
    return extend(stack, true);
}

static ALWAYS_INLINE bool wants_stack(void)
{
    return places_admit_companion() || session_settings()->stacks != STACKS_AUTO;
}

// A checkpointed layer makes its nodes again inside the backward pass.
static COLD_CODE stack_id take_stack(struct registers origin)
{
    if (shield_is_up() || !session_pool())
        return 0;
    int saved_errno = errno;
    uint64_t start_ns = clock_now_ns();
    stack_id stack = extend_stack(stack_capture(origin, NULL));
    forward_calls_teach(own_context, stack);
    budget_pay(COST_OF_STACKS, clock_now_ns() - start_ns);
    errno = saved_errno;
    return stack;
}

static ALWAYS_INLINE void advance_context(struct registers origin)
{
    own_context =
        own_context << CONTEXT_SHIFT ^ (origin.pc + (origin.sp << 16)) * GOLDEN_RATIO >> 32;
}

EXPORTED uint64_t export_next_number(void);
__asm__(".symver export_next_number, " NEXT_NUMBER "@CUTRACE");
HOT_CODE uint64_t export_next_number(void)
{
    uint64_t (*target)(void) = atomic_load_explicit(&next_number, memory_order_acquire);
    uint64_t number = (target ?: (uint64_t(*)(void))find_autograd())();
    if (!atomic_load_explicit(&layout, memory_order_relaxed))
        return number;
    // The node's constructor is about to ask for this too, so asking changes no thread's number.
    own_number = own_number ?: thread_number();
    advance_context(ABI_CALLER_ORIGIN());
    forward_calls_add((struct node_name){own_number, number}, own_context,
                      wants_stack() ? take_stack(ABI_CALLER_ORIGIN()) : 0);
    return number;
}

// A backward pass inside another, as of a checkpoint, is the outer one's doing.
static void note_backward_call(struct registers origin)
{
    uint64_t caller = 0, self = (uint64_t)pthread_self();
    if (name_current_node(&(struct node_name){0}))
        return;
    if (!atomic_compare_exchange_strong(&backward_caller, &caller, self) && caller != self)
        atomic_store(&has_several_callers, true);
    advance_context(origin);
    stack_id stack = wants_stack() ? take_stack(origin) : forward_calls_recall(own_context);
    atomic_store(&backward_call, atomic_load(&has_several_callers) ? 0 : stack);
}

// Its stub jumps to what this returns.
void *choose_export_backward(const struct abi_frame *frame);
void *choose_export_backward(const struct abi_frame *frame)
{
    int saved_errno = errno;
    if (!atomic_load(&execute))
        atomic_store(&execute, find_function(EXECUTE, &(struct module){0}));
    if (atomic_load(&layout))
        note_backward_call(abi_origin(frame));
    errno = saved_errno;
    return atomic_load(&execute) ?: (void *)return_zero;
}

static void forget_if_unloaded(void)
{
    if (!module_holding(atomic_load(&execute)).position)
        atomic_store(&execute, NULL);
    if (module_holding((const void *)atomic_load(&next_number)).position)
        return;
    atomic_store(&layout, NULL);
    atomic_store(&next_number, NULL);
}

const struct source backward_source = {.extend_stack = extend_stack,
                                       .after_unload = forget_if_unloaded};
