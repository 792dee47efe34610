#include "preload/unwind/python.h"

#include "base/arena/notes.h"
#include "format/schema.h"
#include "preload/unwind/binaries.h"
#include "preload/unwind/native.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#define GET_VERSION "Py_GetVersion"

HOT_DATA _Atomic(int (*)(void)) python_is_finalizing;

static _Atomic(const struct interpreter *) found;
static _Atomic(const char *(*)(void)) noticed;
static _Atomic bool is_unreadable;
static _Atomic name_id version;

const struct interpreter *python_interpreter(void)
{
    return atomic_load(&is_unreadable) ? NULL : atomic_load(&found);
}

void python_give_up(void)
{
    if (atomic_exchange(&is_unreadable, true))
        return;
    notes_post(&(struct note){NOTE_UNKNOWN_PYTHON, {{"version", .text = names_text(version)}}});
    native_forget();
}

// Layouts still change between the previews of a version, such as "3.14.0b1".
static const struct python_layout *layout_for(const char *number)
{
    if (strncmp(number, "3.", 2) != 0 || number[strspn(number, "0123456789.+")])
        return NULL;
    for (size_t i = 0; i < COUNT_OF(python_layouts); i++)
        if (python_layouts[i].minor == strtol(number + 2, NULL, 10))
            return &python_layouts[i];
    return NULL;
}

static bool is_named_as_python(const struct module *module)
{
    binary_id id = binary_of(module);
    const char *name =
        id ? basename(names_text(((const struct binary *)interned_bytes(id))->path)) : "";
    name += strncmp(name, "lib", strlen("lib")) == 0 ? strlen("lib") : 0;
    return strncmp(name, "python", strlen("python")) == 0;
}

static void adopt(const struct module *module, const char *version_text)
{
    char number[32], text[64];
    snprintf(number, sizeof number, "%.*s", (int)strcspn(version_text, " "), version_text);
    bool is_free_threaded = module_function(module, "_Py_MergeZeroLocalRefcount") != NULL;
    snprintf(text, sizeof text, "%s%s", number, is_free_threaded ? " (free-threaded)" : "");
    version = names_add(text);

    const ElfW(Sym) *loop = module_symbol(module, "_PyEval_EvalFrameDefault");
    const ElfW(Sym) *code_type = module_symbol(module, "PyCode_Type");
    // A program that links to libpython may hold its own copy of the type, which then counts.
    struct module program = module_holding(as_pointer(getauxval(AT_PHDR)));
    const ElfW(Sym) *copy = module_symbol(&program, "PyCode_Type");
    arena_id id = arena_allocate(sizeof(struct interpreter) + 2 * sizeof(uint64_t));
    if (!id || !loop || !code_type) {
        python_give_up();
        return;
    }
    struct interpreter *interpreter = arena_at(id);
    *interpreter = (struct interpreter){
        layout_for(text),
        as_pointer(copy ? program.base + copy->st_value : module->base + code_type->st_value),
        module_function(module, "PyGILState_GetThisThreadState"),
        module_function(module, "Py_IsFinalizing") ?: module_function(module, "_Py_IsFinalizing"),
        module_span(module),
        module->base + loop->st_value,
        loop->st_size,
        is_named_as_python(module),
        (_Atomic bool *)(interpreter + 1),
        (_Atomic uint64_t *)(interpreter + 1) + 1};
    if (!interpreter->layout || !interpreter->thread_state || !interpreter->is_finalizing)
        python_give_up();
    atomic_store(&found, interpreter);
    atomic_store(&python_is_finalizing, interpreter->is_finalizing);
    native_forget();
}

void python_notice(const struct module *module)
{
    const char *(*absent)(void) = NULL;
    if (atomic_load(&noticed))
        return;
    const char *(*get_version)(void) =
        module_function(module, GET_VERSION) ?: module_function(module, "Py" GET_VERSION);
    if (get_version && atomic_compare_exchange_strong(&noticed, &absent, get_version))
        adopt(module, get_version());
}

void python_search(void)
{
    struct module module = module_defining(GET_VERSION, 0);
    python_notice(&module);
}

void python_forget_if_unloaded(void)
{
    if (!atomic_load(&noticed) || module_holding((const void *)atomic_load(&noticed)).position)
        return;
    atomic_store(&found, NULL);
    atomic_store(&python_is_finalizing, NULL);
    atomic_store(&is_unreadable, false);
    atomic_store(&noticed, NULL);
}

bool python_owns(const void *address)
{
    const struct interpreter *interpreter = python_interpreter();
    return interpreter && interpreter->has_module_to_itself &&
           (uintptr_t)address >= interpreter->module.start &&
           (uintptr_t)address < interpreter->module.end;
}

bool python_runs_bytecode(uintptr_t address)
{
    const struct interpreter *interpreter = python_interpreter();
    return interpreter && address - interpreter->loop_start < interpreter->loop_size;
}

// At shutdown the interpreter frees the frames of threads that are still inside a call.
const void *python_own_state(void)
{
    const struct interpreter *interpreter = python_interpreter();
    return interpreter && !interpreter->is_finalizing() ? interpreter->thread_state() : NULL;
}
