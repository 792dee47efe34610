#include "preload/unwind/binaries.h"

#include "base/arena/symbols.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/os/files.h"

#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define DELETED " (deleted)"

struct known_binary {
    uintptr_t base;
    uint64_t id;
};

static _Atomic arena_id known[1024];

// This is the deepest point of a calling thread's stack, and snprintf() has a large frame.
static char *append_hexadecimal(char *end, uintptr_t number)
{
    for (int digits = (64 - __builtin_clzll(number | 1) + 3) / 4; digits-- > 0;)
        *end++ = "0123456789abcdef"[number >> 4 * digits & 15];
    *end = '\0';
    return end;
}

// The loader's name may be relative to a folder that the program has since left.
static bool read_mapped_path(const struct module *module, char path[PATH_MAX])
{
    const ElfW(Phdr) *first = module_segment(module, PT_LOAD);
    size_t page = getauxval(AT_PAGESZ);
    uintptr_t start = module->base + (first ? first->p_vaddr : 0);
    char link[64] = "/proc/self/exe";
    if (first && module->path[0]) {
        char *end = append_hexadecimal(stpcpy(link, "/proc/self/map_files/"), start / page * page);
        append_hexadecimal(stpcpy(end, "-"), round_up(start + first->p_filesz, page));
    }
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static binary_id describe_with(const struct module *module, char path[PATH_MAX])
{
    if (!read_mapped_path(module, path))
        strncat(path,
                module->path[0] ? module->path : (const char *)as_pointer(getauxval(AT_EXECFN)),
                PATH_MAX - 1);
    bool is_gone = text_ends_with(path, DELETED);
    if (is_gone)
        path[strlen(path) - strlen(DELETED)] = '\0';

    struct binary binary = {.path = names_add(path)};
    for (size_t i = 0; i < module->segment_count && !binary.build_id_size; i++)
        if (module->segments[i].p_type == PT_NOTE)
            binary.build_id_size =
                notes_find_build_id(as_pointer(module->base + module->segments[i].p_vaddr),
                                    &module->segments[i], binary.build_id);
    struct stat status;
    if (!binary.build_id_size && !is_gone && stat(path, &status) == 0) {
        binary.file_size = (uint64_t)status.st_size;
        binary.modified_ns = file_modified_ns(&status);
    }
    return intern(&binary, sizeof binary, SIZE_MAX);
}

// The thread may have a small stack.
static __attribute__((noinline)) binary_id describe(const struct module *module)
{
    char *path = memory_zeroed(PATH_MAX);
    binary_id id = path ? describe_with(module, path) : 0;
    memory_free(path);
    return id;
}

binary_id binary_of(const struct module *module)
{
    _Atomic arena_id *place = &known[hash_integer(module->base) % COUNT_OF(known)];
    arena_id held = atomic_load(place);
    const struct known_binary *entry = held ? interned_bytes(held) : NULL;
    if (entry && entry->base == module->base)
        return (binary_id)entry->id;
    struct known_binary fresh = {module->base, describe(module)};
    atomic_store(place, intern(&fresh, sizeof fresh, STACKS_ARENA_LIMIT));
    return (binary_id)fresh.id;
}

void binaries_forget(void)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (atomic_load(&known[i]))
            atomic_store(&known[i], 0);
}
