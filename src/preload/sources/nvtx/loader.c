#include "preload/sources/nvtx/loader.h"

#include "base/os/clock.h"
#include "preload/hook/abi.h"
#include "preload/session/session.h"
#include "preload/sources/nvtx/ranges.h"
#include "preload/sources/source.h"
#include "preload/unwind/modules.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define OWN_NAME "libcutrace.so"
#define ENTRY_POINT "InitializeInjectionNvtx2"
#define EXTENSION_ENTRY_POINT "InitializeInjectionNvtxExtension"
enum {
    TABLE_OF_CALLBACKS = 1,
    INITIALIZE_ID = 15,
    NVTX_VERSION = 3,
    MOST_IDS = 32,
    // The function that asks, the one that runs it once, and the stub. Any may be inlined.
    LOADER_FRAMES = 3
};

enum load_state {
    LOAD_FRESH,
    LOAD_STARTED,
    LOAD_COMPLETE
};

// The start of nvtxGlobals_v3, which is not exported. Every version of the headers shares it.
struct nvtx_globals {
    _Atomic uint32_t state;
    struct nvtx_callbacks callbacks;
    size_t version_size;
    uint32_t version, reserved;
    const void *set_version;
};

static THREAD_LOCAL bool is_probing, has_probed;
// An extension's loader calls nvtxInitialize() just before it asks.
static THREAD_LOCAL const void *initializer;

void nvtx_initialize(void)
{
    initializer = __builtin_return_address(0);
}

RUNS_FIRST static bool are_globals(const struct module *module, const struct nvtx_globals *globals)
{
    return globals->callbacks.size == sizeof globals->callbacks &&
           globals->version_size == sizeof *globals - offsetof(struct nvtx_globals, version_size) &&
           globals->version == NVTX_VERSION && globals->state <= LOAD_COMPLETE &&
           module_segment_at(module, (uintptr_t)globals->callbacks.get_functions) &&
           module_segment_at(module, (uintptr_t)globals->set_version);
}

// The module's copy that is loading, or else any, or NULL.
static struct nvtx_globals *find_globals(const struct module *module)
{
    struct nvtx_globals *found = NULL;
    for (const ElfW(Phdr) *segment = module->segments;
         segment < module->segments + module->segment_count; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uintptr_t start = module->base + segment->p_vaddr;
        for (uintptr_t at = round_up(start, sizeof at);
             at + sizeof *found <= start + segment->p_filesz; at += sizeof at)
            if (are_globals(module, as_pointer(at)) &&
                (found = as_pointer(at))->state == LOAD_STARTED)
                return found;
    }
    return found;
}

void **nvtx_entry(const struct nvtx_callbacks *callbacks, int module, unsigned id)
{
    void ***table = NULL;
    unsigned last = 0;
    return callbacks->get_functions(module, &table, &last) && table && id <= last ? table[id]
                                                                                  : NULL;
}

static bool has_functions(const struct nvtx_callbacks *callbacks)
{
    void **entry;
    for (int module = NVTX_CORE; module <= NVTX_LAST_MODULE; module++)
        for (unsigned id = 1; (entry = nvtx_entry(callbacks, module, id)); id++)
            if (*entry)
                return true;
    return false;
}

// Until a copy has loaded, its tables hold stubs that run the loader. They are remembered for a
// second thread, which may be in one after the first has filled the tables.
static bool is_stub(const struct nvtx_globals *globals, uintptr_t function)
{
    static _Atomic uintptr_t stubs[NVTX_LAST_MODULE + 1][MOST_IDS];
    bool is_found = false;
    for (int module = NVTX_CORE; module <= NVTX_LAST_MODULE; module++) {
        void **place;
        for (unsigned id = 1;
             id < MOST_IDS && (place = nvtx_entry(&globals->callbacks, module, id)); id++) {
            uintptr_t entry = (uintptr_t)*place;
            if (entry && atomic_load(&globals->state) == LOAD_FRESH)
                stubs[module][id] = entry;
            is_found |= entry == function || stubs[module][id] == function;
        }
    }
    return is_found;
}

// Headers as in CUDA 12.4 and NCCL never mark a load as started: their compare-and-swap has its
// operands the wrong way round. Only the stack shows that it is their loader which asks.
static bool is_loading(const struct module *module, const struct nvtx_globals *globals,
                       struct registers frame)
{
    if (atomic_load(&globals->state) == LOAD_STARTED)
        return true;
    for (int depth = 0; depth < LOADER_FRAMES; depth++) {
        struct frame_rule rule;
        uintptr_t function = cfi_find_rule(module, frame.pc - 1, &rule);
        if (function && is_stub(globals, function))
            return true;
        if (!function || !native_step(&rule, &frame))
            break;
    }
    return false;
}

// A tool that is linked in comes after the variable, and shows only by loading. So the loader runs
// once from in here, with the variable unset, and cutrace takes the tables if they stay empty. The
// outer run must then be given a path, or it would load that tool again, or empty the tables.
static void probe_for_tool(struct nvtx_globals *globals)
{
    void **entry = nvtx_entry(&globals->callbacks, NVTX_DOMAINS, INITIALIZE_ID);
    if (!entry)
        return;
    void (*initialize)(const void *reserved) = *entry;
    has_probed = true;
    // Another thread is ahead.
    if (!initialize || atomic_load(&globals->state) == LOAD_COMPLETE)
        return;
    is_probing = true;
    atomic_store(&globals->state, LOAD_FRESH);
    initialize(NULL);
    is_probing = false;
    if (!has_functions(&globals->callbacks))
        nvtx_install(&globals->callbacks);
}

// The older loader lets several threads in at once, and one's probe would empty the tables while
// another fills them. A turn expires, unlike a lock: a probe runs a tool's own code, which may wait
// for the thread that waits here.
static void probe_in_turn(struct nvtx_globals *globals)
{
    static _Atomic uint64_t taken_until_ns;
    uint64_t own_ns;
    for (;; sched_yield()) {
        uint64_t until_ns = atomic_load(&taken_until_ns), now_ns = clock_now_ns();
        own_ns = now_ns + NS_PER_SECOND;
        if (now_ns >= until_ns &&
            atomic_compare_exchange_strong(&taken_until_ns, &until_ns, own_ns))
            break;
    }
    probe_for_tool(globals);
    atomic_compare_exchange_strong(&taken_until_ns, &own_ns, 0);
}

// Not memmem(), in which a program's AddressSanitizer would report the gaps between constants.
RUNS_FIRST static bool is_among_same_constants(const struct module *module, const char *one,
                                               const char *other)
{
    const ElfW(Phdr) *segment = module_segment_at(module, (uintptr_t)one);
    if (!segment || (segment->p_flags & PF_W))
        return false;
    const char *constants = as_pointer(module->base + segment->p_vaddr);
    for (size_t at = 0, length = strlen(other); at + length < segment->p_filesz; at++)
        if (is_same_text(constants + at, other))
            return true;
    return false;
}

// libnvToolsExt.so, or a binding's. A module that could set the variable may be asking for itself.
static bool has_older_loader(const struct module *module, const char *name)
{
    return !module_imports(module, "setenv") && !module_imports(module, "putenv") &&
           !module_function(module, ENTRY_POINT) &&
           is_among_same_constants(module, name, ENTRY_POINT);
}

static bool is_asked_by_loader(const char *name, struct registers caller)
{
    struct module module = module_holding(as_pointer(caller.pc));
    bool follows_initialize = module_segment_at(&module, (uintptr_t)initializer) != NULL;
    initializer = NULL;
    // The driver's debugger marks millions of its own steps as it dumps a core.
    if (module.path && strstr(module.path, "/libcudadebugger."))
        return false;
    struct nvtx_globals *globals = find_globals(&module);
    if (!globals)
        return has_older_loader(&module, name);
    if (!is_loading(&module, globals, caller))
        return follows_initialize && is_among_same_constants(&module, name, EXTENSION_ENTRY_POINT);
    probe_in_turn(globals);
    return true;
}

// What getenv gives for the variable while it is unset. `name` is the caller's own string.
static __attribute__((noinline)) char *tool_for(const char *name, struct registers caller)
{
    int saved_errno = errno;
    bool is_wanted = !is_probing && !session_leaves_rank_out() && !session_is_untraced() &&
                     session_settings()->nvtx != NVTX_OFF &&
                     (session_settings()->nvtx == NVTX_ALL || is_asked_by_loader(name, caller));
    errno = saved_errno;
    return is_wanted ? OWN_NAME : NULL;
}

HOT_DATA static _Atomic(void *) next_getenv;

EXPORTED RUNS_FIRST HOT_CODE char *getenv(const char *name)
{
    char *(*next)(const char *) = next_getenv;
    char *value = next ? next(name) : NULL;
    // Before the constructor it is too early to ask the loader for the real one.
    for (char **entry = next ? NULL : environ; entry && *entry && !value; entry++) {
        char *rest = *name ? after_prefix(*entry, name) : NULL;
        value = rest && *rest == '=' ? rest + 1 : NULL;
    }
    if (!value && is_same_text(name, NVTX_VARIABLE))
        return tool_for(name, ABI_CALLER_ORIGIN());
    return value;
}

EXPORTED int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id));
int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id))
{
    const struct nvtx_callbacks *callbacks = get_table(TABLE_OF_CALLBACKS);
    if (!callbacks || callbacks->size < sizeof *callbacks)
        return false;
    if (!has_probed)
        nvtx_install(callbacks);
    has_probed = false;
    return true;
}

static void find_getenv(void)
{
    module_next_definition(&next_getenv, "getenv");
}

const struct source nvtx_source = {.start = find_getenv, .after_fork = ranges_after_fork};
