// Takes cutrace out of a running process and puts it back, by changing the pointers through which
// the program calls it. No other thread may be calling the driver then. For x86-64.
#include "switch.h"

#include "preload/hook/abi.h"
#include "preload/sources/jax/jax.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MOST_POINTERS = 1 << 15,
    PAGE = 4096
};

// `lock inc count(%rip)`, then `jmp *target(%rip)`.
struct __attribute__((packed)) counter {
    uint8_t increment[4];
    int32_t to_count;
    uint8_t jump[6];
    uintptr_t target;
    uint8_t padding[10];
};

struct route {
    uintptr_t traced, direct;
};

// All in one mapping, which the search leaves out because it is executable.
static struct tables {
    struct counter counters[MOST_POINTERS];
    uint64_t counts[MOST_POINTERS];
    struct route routes[API_FUNCTION_COUNT + 64];
    struct pointer {
        uintptr_t *place;
        struct route route;
        uintptr_t original;
    } pointers[MOST_POINTERS];
} * tables;
static size_t route_count, pointer_count;
static uintptr_t *plugin_table; // It starts with its size.

static int by_traced(const void *a, const void *b)
{
    uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
    return (first > second) - (first < second);
}

static void *find_past_cutrace(void *handle, const char *symbol)
{
    void *(*glibc_dlsym)(void *, const char *) =
        dlvsym(RTLD_DEFAULT, "dlsym", OLDEST_DLSYM_VERSION);
    return glibc_dlsym(handle, symbol);
}

// Without cutrace both ways are the same, which makes a control.
static void add_route(const char *library, const char *symbol, void *traced)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *direct = handle ? find_past_cutrace(handle, symbol) : NULL;
    if (direct)
        tables->routes[route_count++] =
            (struct route){(uintptr_t)(traced ?: direct), (uintptr_t)direct};
}

// JAX's plugin is called through a table, of which cutrace hands out a changed copy.
static int add_plugin(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    void *handle =
        strstr(module->dlpi_name, "xla_cuda") ? dlopen(module->dlpi_name, RTLD_LAZY) : NULL;
    uintptr_t *(*get_traced)(void) = handle ? dlsym(handle, JAX_ENTRY_POINT) : NULL;
    if (!get_traced)
        return 0;
    uintptr_t *direct = ((uintptr_t * (*)(void)) find_past_cutrace(handle, JAX_ENTRY_POINT))();
    plugin_table = get_traced();
    for (size_t i = 0; i < plugin_table[0] / sizeof *direct; i++)
        if (plugin_table[i] != direct[i])
            tables->routes[route_count++] = (struct route){plugin_table[i], direct[i]};
    return 1;
}

static void find_routes(void)
{
    tables = mmap(NULL, sizeof *tables, PROT_READ | PROT_WRITE | PROT_EXEC,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#define ADD(library, symbol) add_route(library, symbol, dlvsym(RTLD_DEFAULT, symbol, "CUTRACE"));
#define FUNCTION(symbol, ...) ADD("libcuda.so.1", #symbol)
#include "api/rows.h"
#define X(name, symbol, ...) ADD("libc10.so", #symbol)
#include "preload/sources/torch/calls.def"
    ADD("libtorch_cpu.so", "_ZN2at15sequence_number17get_and_incrementEv")
    add_route("libc.so.6", "getenv", (void *)getenv);
    dl_iterate_phdr(add_plugin, NULL);
    qsort(tables->routes, route_count, sizeof *tables->routes, by_traced);
}

static void watch(uintptr_t *place, struct route route)
{
    struct counter *counter = &tables->counters[pointer_count];
    tables->counts[pointer_count] = 0;
    *counter =
        (struct counter){{0xf0, 0x48, 0xff, 0x05},
                         (int32_t)((char *)&tables->counts[pointer_count] - (char *)counter->jump),
                         {0xff, 0x25},
                         .target = route.traced};
    tables->pointers[pointer_count++] = (struct pointer){place, route, route.traced};
    *place = (uintptr_t)counter;
}

static void search(uintptr_t start, uintptr_t end)
{
    const struct route *first = tables->routes, *last = first + route_count - 1;
    for (uintptr_t at = round_up(start, 8); at + 8 <= end && pointer_count < MOST_POINTERS;
         at += 8) {
        uintptr_t *place = as_pointer(at);
        const struct route *route =
            *place - first->traced <= last->traced - first->traced
                ? bsearch(place, first, route_count, sizeof *first, by_traced)
                : NULL;
        if (route && mprotect(as_pointer(at / PAGE * PAGE), PAGE, PROT_READ | PROT_WRITE) == 0)
            watch(place, *route);
    }
}

static int search_module(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (strstr(module->dlpi_name, "libcutrace") || strstr(module->dlpi_name, "libcuda.so"))
        return 0;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD && (part->p_flags & PF_W))
            search(module->dlpi_addr + part->p_vaddr,
                   module->dlpi_addr + part->p_vaddr + part->p_memsz);
    return 0;
}

// The main heap, and those of other threads, which glibc starts at multiples of 64 MiB.
static void search_heaps(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        bool is_arena = start % (64 * MIB) == 0 && end - start <= 64 * MIB && !strchr(rest, '/');
        if (strncmp(rest, " rw-p", 5) == 0 && (is_arena || strstr(rest, "[heap]")))
            search(start, end);
    }
    fclose(maps);
}

void switch_watch(void)
{
    if (!tables)
        find_routes();
    pointer_count = 0;
    dl_iterate_phdr(search_module, NULL);
    search_heaps();
    if (plugin_table)
        search((uintptr_t)plugin_table, (uintptr_t)plugin_table + plugin_table[0]);
}

size_t switch_choose(void)
{
    size_t kept = 0;
    for (size_t i = 0; i < pointer_count; i++) {
        struct pointer pointer = tables->pointers[i];
        if (*pointer.place != (uintptr_t)&tables->counters[i])
            continue;
        *pointer.place = pointer.route.traced;
        if (tables->counts[i])
            tables->pointers[kept++] = pointer;
    }
    return pointer_count = kept;
}

void switch_route(bool is_traced)
{
    for (size_t i = 0; i < pointer_count; i++) {
        const struct pointer *pointer = &tables->pointers[i];
        *pointer->place = is_traced ? pointer->route.traced : pointer->route.direct;
    }
}

void switch_forget(void)
{
    for (; pointer_count > 0; pointer_count--)
        *tables->pointers[pointer_count - 1].place = tables->pointers[pointer_count - 1].original;
}

void switch_divert(const char *symbol, uintptr_t detour, uintptr_t *onward)
{
    uintptr_t wanted = (uintptr_t)dlsym(dlopen("libcuda.so.1", RTLD_LAZY), symbol);
    for (struct pointer *pointer = tables->pointers; pointer < tables->pointers + pointer_count;
         pointer++) {
        if (pointer->route.traced != wanted)
            continue;
        tables->pointers[pointer_count] = (struct pointer){onward, pointer->route, 0};
        *onward = wanted;
        *pointer->place = pointer->route.traced = pointer->route.direct = detour;
    }
    pointer_count += *onward != 0;
}
