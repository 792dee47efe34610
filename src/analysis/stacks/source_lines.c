#include "analysis/stacks/source_lines.h"

#include "base/os/files.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SYSTEM_FOLDER "/usr/lib/debug"
enum {
    MAX_NESTING = 200,
    BUILD_ID_BYTES = 32
};

static size_t folder_count(const struct source_lines *lines)
{
    return BUFFER_COUNT(&lines->folders, const char *);
}

static void prepare_callbacks(struct source_lines *lines)
{
    // Some systems set this for everyone, and each binary would then wait on the network.
    unsetenv("DEBUGINFOD_URLS");
    struct buffer path = {0};
    buffer_printf(&path, ":.debug:" SYSTEM_FOLDER);
    for (size_t i = 0; i < folder_count(lines); i++)
        buffer_printf(&path, ":%s", BUFFER_ITEMS(&lines->folders, const char *)[i]);
    lines->search_path = must_have(path.data);
    Dwfl_Callbacks *callbacks = lines->callbacks = must_have(calloc(1, sizeof *callbacks));
    callbacks->find_debuginfo = dwfl_standard_find_debuginfo;
    callbacks->debuginfo_path = &lines->search_path;
}

static bool has_build_id(Dwfl_Module *module, const char *wanted)
{
    const unsigned char *bits;
    GElf_Addr address;
    dwfl_module_getelf(module, &address);
    int size = dwfl_module_build_id(module, &bits, &address);
    char text[2 * BUILD_ID_BYTES + 1] = "";
    for (size_t i = 0; size > 0 && i < (size_t)size && i < BUILD_ID_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", bits[i]);
    return strcmp(text, wanted) == 0;
}

// The path comes from a trace, and may name a pipe or a device.
static enum binary_state try_file(struct source_lines *lines, struct debug_binary *binary,
                                  const char *path)
{
    const struct binary_file *file = binary->file;
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return BINARY_IS_MISSING;
    if (!file->build_id[0] &&
        ((uint64_t)status.st_size != file->size || file_modified_ns(&status) != file->modified_ns))
        return BINARY_HAS_CHANGED;
    Dwfl *session = must_have(dwfl_begin(lines->callbacks));
    Dwfl_Module *module = dwfl_report_elf(session, path, path, -1, 0, true);
    dwfl_report_end(session, NULL, NULL);
    if (!module || !has_build_id(module, file->build_id)) {
        dwfl_end(session);
        return BINARY_HAS_CHANGED;
    }
    binary->session = session;
    binary->module = module;
    return BINARY_FOUND;
}

static bool try_folder(struct source_lines *lines, struct debug_binary *binary, const char *folder)
{
    const char *id = binary->file->build_id, *name = basename(binary->file->path);
    char paths[4][PATH_MAX];
    snprintf(paths[0], PATH_MAX, "%s/.build-id/%.2s/%s.debug", folder, id, id + strnlen(id, 2));
    snprintf(paths[1], PATH_MAX, "%s/%s.debug", folder, name);
    snprintf(paths[2], PATH_MAX, "%s/%s", folder, name);
    snprintf(paths[3], PATH_MAX, "%s/%s", folder, binary->file->path);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (try_file(lines, binary, paths[i]) == BINARY_FOUND)
            return true;
    return false;
}

static enum binary_state locate(struct source_lines *lines, struct debug_binary *binary)
{
    for (size_t i = 0; i < folder_count(lines); i++)
        if (try_folder(lines, binary, BUFFER_ITEMS(&lines->folders, const char *)[i]))
            return BINARY_FOUND;
    enum binary_state state = try_file(lines, binary, binary->file->path);
    return state == BINARY_FOUND || try_folder(lines, binary, SYSTEM_FOLDER) ? BINARY_FOUND : state;
}

static Dwfl_Module *module_for(struct source_lines *lines, const struct binary_file *file)
{
    if (lines->is_off)
        return NULL;
    if (!lines->callbacks)
        prepare_callbacks(lines);
    if (!map_get(&lines->positions, (uintptr_t)file)) {
        struct debug_binary *added = must_push(&lines->binaries, sizeof *added);
        added->file = file;
        added->state = locate(lines, added);
        must_put(&lines->positions, (uintptr_t)file, lines->binaries.size / sizeof *added);
    }
    size_t position = map_get(&lines->positions, (uintptr_t)file) - 1;
    return BUFFER_ITEMS(&lines->binaries, struct debug_binary)[position].module;
}

// Clang writes no index of addresses, so its units have to be asked one by one.
static Dwarf_Die *unit_holding(Dwfl_Module *module, uint64_t offset, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, offset, bias);
    if (unit && dwarf_haspc(unit, offset - *bias) == 1)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, offset - *bias) == 1)
            break;
    return unit;
}

struct scopes {
    size_t count;
    Dwarf_Die functions[MAX_INLINED]; // Outermost first.
};

// A lambda or a local class's method is described inside a function that does not hold its code,
// so until one function is found, nothing can be passed over.
// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it.
static bool find_scopes(Dwarf_Die *parent, Dwarf_Addr address, struct scopes *scopes, int nesting)
{
    Dwarf_Die die;
    for (int end = nesting > MAX_NESTING ? 1 : dwarf_child(parent, &die); !end;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool holds =
            (is_function || tag == DW_TAG_lexical_block) && dwarf_haspc(&die, address) == 1;
        if (holds && is_function && scopes->count < MAX_INLINED)
            scopes->functions[scopes->count++] = die;
        if (((holds || !scopes->count) && find_scopes(&die, address, scopes, nesting + 1)) || holds)
            return true;
    }
    return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value);
    return value;
}

// Nearly every stack ends in glibc, whose lines are never the user's. Where its debug package is
// installed, unpacking them takes ten times as long as all the rest of a small report.
static bool wants_lines(const struct source_lines *lines, const struct binary_file *file)
{
    return folder_count(lines) || strcmp(basename(file->path), "libc.so.6") != 0;
}

size_t source_lines_find(struct source_lines *lines, const struct binary_file *file,
                         uint64_t offset, bool needs_symbol, struct source_line out[MAX_INLINED])
{
    Dwfl_Module *module = module_for(lines, file);
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit =
        module && wants_lines(lines, file) ? unit_holding(module, offset, &bias) : NULL;
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, offset - bias) : NULL;
    out[0] = (struct source_line){
        .function = module && needs_symbol ? dwfl_module_addrname(module, offset) : NULL};
    if (!line)
        return 1;
    int number = 0;
    dwarf_lineno(line, &number);
    struct source_line at = {out[0].function, text_of(unit, DW_AT_comp_dir),
                             dwarf_linesrc(line, NULL, NULL), (uint32_t)number};

    Dwarf_Die split = {0};
    uint8_t unit_type = 0;
    dwarf_cu_info(unit->cu, NULL, &unit_type, NULL, &split, NULL, NULL, NULL);
    Dwarf_Die *root = unit_type == DW_UT_skeleton && split.cu ? &split : unit;
    struct scopes scopes = {0};
    find_scopes(root, offset - bias, &scopes, 0);
    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(root, &files, NULL);
    out[0] = at;
    for (size_t i = 0; i < scopes.count; i++) {
        Dwarf_Die *function = &scopes.functions[scopes.count - 1 - i];
        at.function = text_of(function, DW_AT_linkage_name) ?: text_of(function, DW_AT_name);
        out[i] = at;
        at.file = dwarf_filesrc(files, number_of(function, DW_AT_call_file), NULL, NULL);
        at.line = (uint32_t)number_of(function, DW_AT_call_line);
    }
    return max_u64(1, scopes.count);
}

void source_lines_free(struct source_lines *lines)
{
    for (size_t i = 0; i < BUFFER_COUNT(&lines->binaries, struct debug_binary); i++)
        if (BUFFER_ITEMS(&lines->binaries, struct debug_binary)[i].session)
            dwfl_end(BUFFER_ITEMS(&lines->binaries, struct debug_binary)[i].session);
    buffer_free(&lines->binaries);
    buffer_free(&lines->folders);
    map_free(&lines->positions);
    free(lines->search_path);
    free(lines->callbacks);
}
