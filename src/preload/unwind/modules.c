#include "preload/unwind/modules.h"

#include "base/os/shield.h"
#include "preload/unwind/loader_locks.h"

#include <string.h>

enum {
    HIDDEN_VERSION = 0x8000
};

struct search {
    bool (*matches)(const struct search *search, const struct dl_phdr_info *info);
    const void *wanted;
    unsigned after;
    struct module module;
};

// This takes the loader's lock.
static int iterate(int (*step)(struct dl_phdr_info *, size_t, void *), void *context)
{
    shield_raise();
    loader_begin_walk();
    int result = dl_iterate_phdr(step, context);
    loader_end_walk();
    shield_lower();
    return result;
}

uintptr_t module_dynamic_value(const struct module *module, int64_t tag)
{
    const ElfW(Phdr) *dynamic = module_segment(module, PT_DYNAMIC);
    for (const ElfW(Dyn) *entry = dynamic ? as_pointer(module->base + dynamic->p_vaddr) : NULL;
         entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

bool module_needs(const struct module *module, const struct module *library)
{
    const ElfW(Phdr) *dynamic = module_segment(module, PT_DYNAMIC);
    uintptr_t soname = module_dynamic_value(library, DT_SONAME);
    for (const ElfW(Dyn) *entry = dynamic ? as_pointer(module->base + dynamic->p_vaddr) : NULL;
         soname && entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strcmp(module->strings + entry->d_un.d_val, library->strings + soname) == 0)
            return true;
    return false;
}

// The loader has added the base to these, unless the section is read-only.
static const void *relocated(const struct module *module, uintptr_t value)
{
    return as_pointer(value && value < module->base ? value + module->base : value);
}

const void *module_dynamic_address(const struct module *module, int64_t tag)
{
    return relocated(module, module_dynamic_value(module, tag));
}

static void read_dynamic_section(struct module *module, const ElfW(Dyn) * entry)
{
    const ElfW(Dyn) *soname = NULL;
    for (; entry->d_tag != DT_NULL; entry++) {
        const void *address = relocated(module, entry->d_un.d_ptr);
        if (entry->d_tag == DT_SYMTAB)
            module->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            module->strings = address;
        else if (entry->d_tag == DT_VERSYM)
            module->versions = address;
        else if (entry->d_tag == DT_GNU_HASH)
            module->gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            module->sysv_hash = address;
        else if (entry->d_tag == DT_SONAME)
            soname = entry;
    }
    const char *slash = strrchr(module->path, '/');
    const char *name = soname && module->strings ? module->strings + soname->d_un.d_val
                                                 : (slash ? slash + 1 : module->path);
    module->is_driver = strncmp(name, "libcuda.so", strlen("libcuda.so")) == 0;
    module->is_traced =
        module->is_driver || strncmp(name, "libcudla.so", strlen("libcudla.so")) == 0;
}

const ElfW(Phdr) * module_segment(const struct module *module, uint32_t type)
{
    for (size_t i = 0; i < module->segment_count; i++)
        if (module->segments[i].p_type == type)
            return &module->segments[i];
    return NULL;
}

static void read_module(struct module *module, const struct dl_phdr_info *info)
{
    *module = (struct module){.position = module->position,
                              .path = info->dlpi_name ?: "",
                              .base = info->dlpi_addr,
                              .segments = info->dlpi_phdr,
                              .segment_count = info->dlpi_phnum};
    const ElfW(Phdr) *dynamic = module_segment(module, PT_DYNAMIC);
    if (dynamic)
        read_dynamic_section(module, as_pointer(module->base + dynamic->p_vaddr));
}

const ElfW(Phdr) * module_segment_at(const struct module *module, uintptr_t address)
{
    for (size_t i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD &&
            address - module->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static bool holds_address(const struct search *search, const struct dl_phdr_info *info)
{
    struct module module = {
        .base = info->dlpi_addr, .segments = info->dlpi_phdr, .segment_count = info->dlpi_phnum};
    return module_segment_at(&module, (uintptr_t)search->wanted) != NULL;
}

static int visit(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    if (++search->module.position <= search->after)
        return false;
    // A search by address is frequent, and need not read the modules that it passes.
    if (search->matches == holds_address && !holds_address(search, info))
        return false;
    read_module(&search->module, info);
    return search->matches(search, info);
}

static struct module find(struct search search)
{
    return iterate(visit, &search) ? search.module : (struct module){0};
}

unsigned module_count(void)
{
    struct search search = {.after = UINT32_MAX};
    iterate(visit, &search);
    return search.module.position;
}

static int read_unload_count(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = info->dlpi_subs;
    return true;
}

uint64_t module_unload_count(void)
{
    uint64_t count = 0;
    iterate(read_unload_count, &count);
    return count;
}

struct module module_holding(const void *address)
{
    return find((struct search){holds_address, .wanted = address});
}

struct module module_of_cutrace(void)
{
    return module_holding((const void *)module_of_cutrace);
}

static bool is_driver(const struct search *search, const struct dl_phdr_info *info)
{
    (void)info;
    return search->module.is_driver;
}

struct module module_of_driver(void)
{
    return find((struct search){.matches = is_driver});
}

static bool defines_function(const struct search *search, const struct dl_phdr_info *info)
{
    (void)info;
    return module_function(&search->module, search->wanted) != NULL;
}

struct module module_defining(const char *name, unsigned position)
{
    return find((struct search){defines_function, .wanted = name, .after = position});
}

static const char *name_at(const struct module *module, uint32_t index)
{
    return module->strings + module->symbols[index].st_name;
}

struct gnu_table {
    uint32_t bucket_count;
    uint32_t first_symbol;
    const uint32_t *buckets;
    const uint32_t *chain; // From first_symbol on. The low bit ends a bucket.
};

static struct gnu_table gnu_table_of(const uint32_t *header)
{
    const uint32_t *buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof *header);
    return (struct gnu_table){header[0], header[1], buckets, buckets + header[0]};
}

// The end of the symbols in the bucket that starts at `index`.
static uint32_t bucket_end(struct gnu_table table, uint32_t index)
{
    if (index < table.first_symbol || index == 0)
        return index;
    while (!(table.chain[index - table.first_symbol] & 1))
        index++;
    return index + 1;
}

static uint32_t symbol_count(const struct module *module)
{
    if (!module->gnu_hash)
        return module->sysv_hash ? module->sysv_hash[1] : 0;
    struct gnu_table table = gnu_table_of(module->gnu_hash);
    uint32_t last_bucket = 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        last_bucket = (uint32_t)max_u64(last_bucket, table.buckets[i]);
    return bucket_end(table, last_bucket);
}

static const ElfW(Sym) *
    definition_if_named(const struct module *module, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &module->symbols[index];
    bool is_defined = symbol->st_shndx != SHN_UNDEF &&
                      ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
                      !(module->versions && (module->versions[index] & HIDDEN_VERSION));
    return is_defined && strcmp(name_at(module, index), name) == 0 ? symbol : NULL;
}

static const ElfW(Sym) * find_by_gnu_hash(const struct module *module, const char *name)
{
    struct gnu_table table = gnu_table_of(module->gnu_hash);
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t index = table.bucket_count ? table.buckets[hash % table.bucket_count] : 0;
    const ElfW(Sym) *found = NULL;
    for (uint32_t end = bucket_end(table, index); index < end && !found; index++)
        found = definition_if_named(module, index, name);
    return found;
}

static const ElfW(Sym) * find_by_sysv_hash(const struct module *module, const char *name)
{
    uint32_t bucket_count = module->sysv_hash[0];
    const uint32_t *buckets = module->sysv_hash + 2;
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const ElfW(Sym) *found = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index && !found;
         index = buckets[bucket_count + index])
        found = definition_if_named(module, index, name);
    return found;
}

const ElfW(Sym) * module_symbol(const struct module *module, const char *name)
{
    if (!module->symbols || !module->strings)
        return NULL;
    if (module->gnu_hash)
        return find_by_gnu_hash(module, name);
    return module->sysv_hash ? find_by_sysv_hash(module, name) : NULL;
}

void *module_function(const struct module *module, const char *name)
{
    const ElfW(Sym) *symbol = module_symbol(module, name);
    if (!symbol)
        return NULL;
    int type = ELF64_ST_TYPE(symbol->st_info);
    void *address = as_pointer(module->base + symbol->st_value);
    if (type == STT_GNU_IFUNC)
        return ((void *(*)(void))address)();
    return type == STT_FUNC || type == STT_NOTYPE ? address : NULL;
}

bool module_imports(const struct module *module, const char *name)
{
    if (!module->symbols || !module->strings)
        return false;
    uint32_t count = symbol_count(module);
    if (module->gnu_hash)
        count = (uint32_t)max_u64(count, gnu_table_of(module->gnu_hash).first_symbol);
    for (uint32_t i = 1; i < count; i++)
        if (module->symbols[i].st_shndx == SHN_UNDEF && strcmp(name_at(module, i), name) == 0)
            return true;
    return false;
}

const char *module_name_of(const struct module *module, const void *address, const char *prefix)
{
    const char *found = NULL;
    uint32_t count = module->symbols && module->strings ? symbol_count(module) : 0;
    for (uint32_t i = 1; i < count; i++) {
        if (module->base + module->symbols[i].st_value != (uintptr_t)address ||
            module->symbols[i].st_shndx == SHN_UNDEF)
            continue;
        found = name_at(module, i);
        if (strncmp(found, prefix, strlen(prefix)) == 0)
            break;
    }
    return found;
}

void *module_next_definition(_Atomic(void *) *cache, const char *name)
{
    if (!atomic_load(cache)) {
        struct module module = module_defining(name, module_of_cutrace().position);
        atomic_store(cache, module_function(&module, name));
    }
    return atomic_load(cache);
}

struct address_span module_span(const struct module *module)
{
    struct address_span span = {UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *at = module->segments; at < module->segments + module->segment_count;
         at++) {
        if (at->p_type == PT_LOAD) {
            span.start = min_u64(span.start, module->base + at->p_vaddr);
            span.end = max_u64(span.end, module->base + at->p_vaddr + at->p_memsz);
        }
    }
    return span;
}
