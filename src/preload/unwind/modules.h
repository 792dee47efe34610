// Finds functions in the loaded modules by reading their symbol tables. Unlike dlsym and dlopen,
// this leaves the program's dlerror, errno and reference counts alone. Any thread may call.
#pragma once

#include "base/os/pages.h"

#include <link.h>
#include <stdatomic.h>

struct module {
    unsigned position; // In load order, from 1. Zero is no module.
    bool is_driver;
    bool is_traced; // The driver or cuDLA.
    const char *path;
    uintptr_t base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const ElfW(Sym) * symbols;
    const char *strings;
    const uint16_t *versions;
    const uint32_t *gnu_hash;
    const uint32_t *sysv_hash;
};

unsigned module_count(void);
// Grows whenever a module is unloaded.
uint64_t module_unload_count(void);
struct module module_holding(const void *address);
struct module module_of_cutrace(void);
struct module module_of_driver(void);

// The first of this type, or NULL.
const ElfW(Phdr) * module_segment(const struct module *module, uint32_t type);
// The loaded segment that holds the address, or NULL.
const ElfW(Phdr) * module_segment_at(const struct module *module, uintptr_t address);
// From its first loaded byte to its last.
struct address_span module_span(const struct module *module);
// What an entry of the dynamic section holds, or zero.
uintptr_t module_dynamic_value(const struct module *module, int64_t tag);
const void *module_dynamic_address(const struct module *module, int64_t tag);
// Whether it was linked with that library.
bool module_needs(const struct module *module, const struct module *library);
bool module_imports(const struct module *module, const char *name);
// The module's own definition of a function or a variable, or NULL.
const ElfW(Sym) * module_symbol(const struct module *module, const char *name);
// What dlsym would find in this one module, if that is a function. Otherwise NULL.
void *module_function(const struct module *module, const char *name);
// The first module after `position` that defines the function.
struct module module_defining(const char *name, unsigned position);
// The function that a hook of cutrace's stands in front of. Only the first call asks the loader.
void *module_next_definition(_Atomic(void *) *cache, const char *name);
// The name under which a module exports an address, or NULL. Of several, one with this prefix.
const char *module_name_of(const struct module *module, const void *address, const char *prefix);
