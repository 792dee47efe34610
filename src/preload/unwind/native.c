#include "preload/unwind/native.h"

#include "base/map.h"
#include "base/os/cpu.h"
#include "base/os/peek.h"
#include "preload/unwind/binaries.h"
#include "preload/unwind/python.h"

#include <string.h>

enum {
    CACHE_BITS = 15,
    CACHE_WAYS = 4
};
#define LARGEST_FRAME (64 * MIB)

static _Atomic arena_id cache[(1 << CACHE_BITS) + CACHE_WAYS];
static _Atomic bool cache_is_used;
static _Atomic uint64_t generation;

// Whole pages of the stack that this thread last walked, which are known to be readable.
// pthread_getattr_np() would call malloc, and knows nothing of coroutines' stacks.
static THREAD_LOCAL struct {
    uintptr_t start, end;
} readable;

static enum code_owner owner_of(const struct module *module, uintptr_t address)
{
    if (!module->position)
        return OWNER_NONE;
    if ((uintptr_t)module->segments == (uintptr_t)module_of_cutrace().segments)
        return OWNER_CUTRACE;
    return python_owns(as_pointer(address)) ? OWNER_INTERPRETER : OWNER_PROGRAM;
}

static __attribute__((noinline)) arena_id learn(uintptr_t pc)
{
    // A call that never returns may be its function's last instruction.
    uintptr_t inside = pc - 1;
    struct module module = module_holding(as_pointer(inside));
    python_notice(&module);
    struct call_point point = {pc, .owner = owner_of(&module, inside),
                               .runs_bytecode = python_runs_bytecode(inside)};
    binary_id binary = module.position ? binary_of(&module) : 0;
    point.frame = binary
                      ? frame_add((struct frame){.offset = inside - module.base, .binary = binary})
                      : frame_add_remark("(generated code)");
    point.is_guess = !cfi_find_rule(&module, inside, &point.rule);
    if (point.is_guess)
        point.rule = (struct frame_rule){16, -16, -8, CFA_FROM_FP, FP_FROM_CFA};
    atomic_store(&cache_is_used, true);
    return point.frame ? intern(&point, sizeof point, STACKS_ARENA_LIMIT) : 0;
}

const struct call_point *native_point(uintptr_t pc)
{
    _Atomic arena_id *ways = &cache[pc * GOLDEN_RATIO >> (64 - CACHE_BITS)];
    size_t way = 0;
    for (arena_id id; way < CACHE_WAYS && (id = atomic_load(&ways[way])); way++) {
        const struct call_point *point = interned_bytes(id);
        if (LIKELY(point->pc == pc))
            return point;
    }
    arena_id id = learn(pc);
    if (id)
        atomic_store(&ways[way < CACHE_WAYS ? way : pc % CACHE_WAYS], id);
    return id ? interned_bytes(id) : NULL;
}

static __attribute__((noinline)) bool extend_readable(uintptr_t sp, uintptr_t address)
{
    if (address < sp || address - sp > LARGEST_FRAME)
        return false;
    uintptr_t page = sp / PEEK_PAGE * PEEK_PAGE;
    bool is_just_below = page < readable.start && readable.start - page <= MIB &&
                         peek_is_readable(page, readable.start - page, false);
    if (is_just_below)
        readable.start = page;
    else if (page < readable.start || page > readable.end)
        readable.start = readable.end = page;
    uintptr_t end = round_up(address + sizeof address, PEEK_PAGE);
    if (end > readable.end && !peek_is_readable(readable.end, end - readable.end, false))
        return false;
    readable.end = max_u64(readable.end, end);
    return true;
}

bool native_is_readable(uintptr_t sp, uintptr_t address)
{
    return sp >= readable.start && address >= sp && address < readable.end;
}

// Not instrumented: it may read the red zones that AddressSanitizer puts between stack variables.
RUNS_FIRST static ALWAYS_INLINE bool load(uintptr_t sp, uintptr_t address, uintptr_t *value)
{
    bool is_known = native_is_readable(sp, address);
    if (UNLIKELY(address % sizeof *value) || (UNLIKELY(!is_known) && !extend_readable(sp, address)))
        return false;
    *value = *(const uintptr_t *)as_pointer(address);
    return true;
}

RUNS_FIRST bool native_step(const struct frame_rule *rule, struct registers *registers)
{
    uintptr_t sp = registers->sp, fp = registers->fp;
    uintptr_t cfa = (rule->cfa == CFA_FROM_SP ? sp : fp) + (uintptr_t)(intptr_t)rule->cfa_offset;
    if (rule->cfa == CFA_NONE || (rule->cfa == CFA_BEHIND_FP && !load(sp, cfa, &cfa)) || cfa <= sp)
        return false;
    uintptr_t saved_at = (rule->fp == FP_FROM_FP ? fp : cfa) + (uintptr_t)(intptr_t)rule->fp_offset;
    if (rule->fp == FP_LOST || (rule->fp != FP_UNCHANGED && !load(sp, saved_at, &fp)))
        fp = 0;
    registers->sp = cfa;
    registers->fp = fp;
    if (!load(sp, cfa + (uintptr_t)(intptr_t)rule->return_offset, &registers->pc))
        return false;
    registers->pc = plain_return_address(registers->pc);
    return registers->pc >= PEEK_PAGE;
}

void native_forget(void)
{
    if (!atomic_exchange(&cache_is_used, false))
        return;
    generation++;
    binaries_forget();
    for (size_t i = 0; i < COUNT_OF(cache); i++)
        if (atomic_load_explicit(&cache[i], memory_order_relaxed))
            atomic_store(&cache[i], 0);
}

void native_forget_readable(void)
{
    readable.start = readable.end = 0;
}

uint64_t native_generation(void)
{
    return atomic_load(&generation);
}
