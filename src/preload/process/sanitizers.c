#include "preload/hook/abi.h"
#include "preload/process/start.h"
#include "preload/unwind/modules.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

// AddressSanitizer's shared runtime refuses to start behind any preload, unless told otherwise.
// Nothing that cutrace exports gets in its way. A program's own definition comes before this one.
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");
RUNS_FIRST const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}

__attribute__((weak)) void thread_sanitizer(void) __asm__("__tsan_init");

// It must still know cutrace's threads and locks, which order the poller's calls to the driver.
static bool is_for_sanitizer(const char *name)
{
    return after_prefix(name, "pthread_") || after_prefix(name, "dl");
}

static void bind_to_glibc(const struct module *own, void *dependencies, int64_t table, int64_t size)
{
    const ElfW(Rela) *relocations = module_dynamic_address(own, table);
    for (size_t i = 0; i < module_dynamic_value(own, size) / sizeof *relocations; i++) {
        const ElfW(Sym) *symbol = &own->symbols[ELF64_R_SYM(relocations[i].r_info)];
        const char *name = own->strings + symbol->st_name;
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
            is_for_sanitizer(name))
            continue;
        void *function =
            dlsym(dependencies, name) ?: dlvsym(dependencies, name, OLDEST_DLSYM_VERSION);
        if (function)
            *(void **)as_pointer(own->base + relocations[i].r_offset) = function;
    }
}

// ThreadSanitizer replaces memcpy(), write() and their like. It would see what cutrace passes to
// them, but neither the atomics that order it nor the writer's own descriptors, and report races.
void sanitizers_keep_out(void)
{
#ifdef __SANITIZE_THREAD__
    const bool is_instrumented = true;
#else
    const bool is_instrumented = false;
#endif
    if (!thread_sanitizer || is_instrumented)
        return;
    struct module own = module_of_cutrace();
    void *dependencies = dlopen(own.path, RTLD_LAZY | RTLD_NOLOAD);
    const ElfW(Phdr) *fixed = module_segment(&own, PT_GNU_RELRO);
    size_t page = (size_t)getpagesize();
    uintptr_t start = fixed ? (own.base + fixed->p_vaddr) / page * page : 0;
    size_t size = fixed ? (own.base + fixed->p_vaddr + fixed->p_memsz) / page * page - start : 0;
    if (dependencies && mprotect(as_pointer(start), size, PROT_READ | PROT_WRITE) == 0) {
        bind_to_glibc(&own, dependencies, DT_JMPREL, DT_PLTRELSZ);
        bind_to_glibc(&own, dependencies, DT_RELA, DT_RELASZ);
        mprotect(as_pointer(start), size, PROT_READ);
    }
    dlerror();
}
