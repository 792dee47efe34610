#include "analysis/endings/core.h"

#include "base/demangle.h"
#include "support/heap.h"

#include <elfutils/libdw.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DAMAGED "is a core dump that was cut or damaged"

enum section_type {
    IMAGE = 7,
    CALLERS = 8,
    MULTIPROCESSORS = 11,
    GRIDS,
    BLOCKS,
    WARPS,
    THREADS,
    MODULES
};

enum {
    ASSERTION = 12,
    MOST_CALLERS = 16
};

// The starts of the tables' entries. Later drivers add to their ends.
struct grid_entry {
    uint64_t id, context, function, entry, module;
};

struct multiprocessor_entry {
    uint32_t id, padding, exception, has_pc;
    uint64_t pc;
};

struct block_entry {
    uint64_t grid;
    uint32_t index[3];
};

struct warp_entry {
    uint64_t pc;
    uint32_t id, valid, active, is_broken, has_pc;
};

struct thread_entry {
    uint64_t pc, offset;
    uint32_t lane, index[3], exception;
};

struct caller_entry {
    uint64_t offset, pc;
};

// Each table names the entry of another that it belongs to, by that one's section and position.
struct table {
    size_t index;
    GElf_Shdr header;
};

struct dump {
    char *bytes;
    size_t size;
    Elf *elf;
    bool is_damaged;
};

// Where the faulting grid was.
struct sighted_grid {
    uint64_t id;
    uint32_t exception;
    size_t pc_count;
    uint64_t pcs[1 + MOST_CALLERS]; // Innermost first.
    size_t threads, lane;           // The table and the entry of its thread, if it has one.
    uint32_t block[3], thread[3];
};

static bool table_at(struct dump *dump, size_t index, enum section_type type, struct table *table)
{
    Elf_Scn *section = elf_getscn(dump->elf, index);
    table->index = index;
    if (!section || !gelf_getshdr(section, &table->header) ||
        table->header.sh_type != SHT_LOUSER + type)
        return false;
    bool fits = table->header.sh_offset <= dump->size &&
                table->header.sh_size <= dump->size - table->header.sh_offset;
    dump->is_damaged |= !fits;
    return fits;
}

// Finds the next of that type. Start with all zeros.
static bool next_table(struct dump *dump, enum section_type type, struct table *table)
{
    size_t count = 0;
    elf_getshdrnum(dump->elf, &count);
    while (table->index + 1 < count)
        if (table_at(dump, table->index + 1, type, table))
            return true;
    return false;
}

// False past the last. What an older driver's entry lacks is zero.
static bool entry_at(const struct dump *dump, const struct table *table, size_t position, void *out,
                     size_t size)
{
    size_t each = table->header.sh_entsize;
    memset(out, 0, size);
    if (each < sizeof(uint64_t) || position >= table->header.sh_size / each)
        return false;
    memcpy(out, dump->bytes + table->header.sh_offset + position * each, min_u64(each, size));
    return true;
}

// It moves `table` to the owner's.
static bool owner_entry(struct dump *dump, struct table *table, enum section_type type, void *out,
                        size_t size)
{
    size_t position = table->header.sh_info;
    bool is_found = table_at(dump, table->header.sh_link, type, table) &&
                    entry_at(dump, table, position, out, size);
    dump->is_damaged |= !is_found;
    return is_found;
}

static struct sighted_grid sight_threads(struct dump *dump)
{
    for (struct table threads = {0}; next_table(dump, THREADS, &threads);) {
        struct table owner = threads;
        struct warp_entry warp;
        struct block_entry block;
        struct thread_entry thread;
        if (!owner_entry(dump, &owner, WARPS, &warp, sizeof warp) ||
            !owner_entry(dump, &owner, BLOCKS, &block, sizeof block))
            break;
        for (size_t lane = 0; lane < 32 && entry_at(dump, &threads, lane, &thread, sizeof thread);
             lane++) {
            if (!thread.exception)
                continue;
            // An assertion is a call, and leaves the address that it would return to.
            uint64_t pc = (warp.has_pc ? warp.pc : thread.pc) - (thread.exception == ASSERTION);
            struct sighted_grid grid = {block.grid, thread.exception, 1,
                                        {pc},       threads.index,    .lane = lane};
            memcpy(grid.block, block.index, sizeof grid.block);
            memcpy(grid.thread, thread.index, sizeof grid.thread);
            return grid;
        }
    }
    return (struct sighted_grid){0};
}

// A fault may lie inside the driver's own code.
static void add_callers(struct dump *dump, struct sighted_grid *grid)
{
    struct caller_entry caller;
    for (struct table callers = {0}; grid->threads && next_table(dump, CALLERS, &callers);)
        if (callers.header.sh_link == grid->threads && callers.header.sh_info == grid->lane)
            for (size_t i = 0; grid->pc_count < COUNT_OF(grid->pcs) &&
                               entry_at(dump, &callers, i, &caller, sizeof caller);
                 i++)
                grid->pcs[grid->pc_count++] = caller.pc - 1;
}

// A warp may have ended before its fault was noticed. Its multiprocessor then has the address.
static struct sighted_grid sight_multiprocessors(struct dump *dump)
{
    struct multiprocessor_entry entry;
    for (struct table table = {0}; next_table(dump, MULTIPROCESSORS, &table);)
        for (size_t i = 0; entry_at(dump, &table, i, &entry, sizeof entry); i++)
            if (entry.exception)
                return (struct sighted_grid){
                    .exception = entry.exception, .pc_count = entry.has_pc != 0, {entry.pc}};
    return (struct sighted_grid){0};
}

static const char *function_holding(Elf *image, uint64_t pc)
{
    GElf_Shdr header;
    const char *found = NULL;
    uint64_t largest = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        GElf_Sym symbol;
        // A kernel's symbol covers the functions that only it calls.
        for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_value &&
                pc - symbol.st_value < symbol.st_size && symbol.st_size > largest) {
                found = elf_strptr(image, header.sh_link, symbol.st_name);
                largest = symbol.st_size;
            }
        }
    }
    return found;
}

// Code that was built with -lineinfo has tables of lines, and no units that point to them.
static void find_line(Elf *image, uint64_t pc, struct core_kernel *kernel)
{
    Dwarf *dwarf = dwarf_begin_elf(image, DWARF_C_READ, NULL);
    Dwarf_CU *unit = NULL;
    Dwarf_Lines *lines;
    size_t count;
    Dwarf_Addr best = 0;
    for (Dwarf_Off at = 0;
         dwarf && dwarf_next_lines(dwarf, at, &at, &unit, NULL, NULL, &lines, &count) == 0;) {
        for (size_t i = 0; i < count; i++) {
            Dwarf_Line *line = dwarf_onesrcline(lines, i);
            Dwarf_Addr address = 0;
            bool is_end = false;
            int number = 0;
            dwarf_lineaddr(line, &address);
            dwarf_lineendsequence(line, &is_end);
            dwarf_lineno(line, &number);
            if (address > pc || address < best || (is_end && address == best))
                continue;
            best = address;
            kernel->line = is_end ? 0 : (unsigned)number;
            snprintf(kernel->file, sizeof kernel->file, "%s",
                     is_end ? "" : dwarf_linesrc(line, NULL, NULL) ?: "");
        }
    }
    dwarf_end(dwarf);
}

// The kernel is the function at its grid's entry, and else the one that holds the address.
static void locate(struct dump *dump, const struct sighted_grid *grid, uint64_t entry,
                   struct core_kernel *kernel)
{
    for (struct table table = {0}; !kernel->name[0] && next_table(dump, IMAGE, &table);) {
        // A copy, since libelf wants its tables aligned.
        char *bytes = must_have(malloc(table.header.sh_size + 1));
        memcpy(bytes, dump->bytes + table.header.sh_offset, table.header.sh_size);
        Elf *image = elf_memory(bytes, table.header.sh_size);
        const char *name = image ? function_holding(image, entry ?: grid->pcs[0]) : NULL;
        char room[sizeof kernel->name];
        if (name)
            snprintf(kernel->name, sizeof kernel->name, "%s", demangle(name, room, sizeof room));
        for (size_t i = 0; name && i < grid->pc_count && !kernel->line; i++)
            if (function_holding(image, grid->pcs[i]))
                find_line(image, grid->pcs[i], kernel);
        elf_end(image);
        free(bytes);
    }
}

static const char *fault_in_words(uint32_t exception)
{
    static const char *const words[] = {[4] = "an illegal instruction",
                                        [5] = "an address outside its shared or local memory",
                                        [6] = "a misaligned address",
                                        [7] = "an address in the wrong kind of memory",
                                        [8] = "a jump to a bad address",
                                        [9] = "a stack overflow",
                                        [10] = "an illegal address",
                                        [ASSERTION] = "a failed assertion",
                                        [14] = "an illegal address",
                                        [17] = "an address outside its cluster's shared memory",
                                        [18] = "an access to a block that is not present",
                                        [19] = "a damaged stack",
                                        [30] = "an illegal address",
                                        [35] = "a stack overflow"};
    return (exception < COUNT_OF(words) ? words[exception] : NULL) ?: "a hardware exception";
}

static uint64_t entry_of_grid(struct dump *dump, const struct sighted_grid *sighted)
{
    struct grid_entry grid;
    for (struct table table = {0}; sighted->threads && next_table(dump, GRIDS, &table);)
        for (size_t i = 0; entry_at(dump, &table, i, &grid, sizeof grid); i++)
            if (grid.id == sighted->id)
                return grid.entry;
    return 0;
}

static void describe(struct dump *dump, struct sighted_grid *grid, struct core_kernel *kernel)
{
    *kernel =
        (struct core_kernel){.fault = fault_in_words(grid->exception), .has_thread = grid->threads};
    memcpy(kernel->block, grid->block, sizeof kernel->block);
    memcpy(kernel->thread, grid->thread, sizeof kernel->thread);
    add_callers(dump, grid);
    locate(dump, grid, entry_of_grid(dump, grid), kernel);
}

const char *core_parse(struct core_kernel *kernel, char *bytes, size_t size)
{
    elf_version(EV_CURRENT);
    struct dump dump = {bytes, size, .elf = elf_memory(bytes, size)};
    GElf_Ehdr header;
    *kernel = (struct core_kernel){0};
    if (!dump.elf || !gelf_getehdr(dump.elf, &header) || header.e_type != ET_CORE ||
        header.e_machine != EM_CUDA) {
        elf_end(dump.elf);
        return size < sizeof header ? DAMAGED : "is no core dump of CUDA's";
    }
    dump.is_damaged |= !next_table(&dump, MULTIPROCESSORS, &(struct table){0});
    struct sighted_grid grid = sight_threads(&dump);
    grid = grid.exception ? grid : sight_multiprocessors(&dump);
    if (grid.exception)
        describe(&dump, &grid, kernel);
    elf_end(dump.elf);
    if (dump.is_damaged)
        *kernel = (struct core_kernel){0};
    return dump.is_damaged ? DAMAGED : NULL;
}

// The path comes from a trace, and may name a pipe.
const char *core_read(struct core_kernel *kernel, const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *kernel = (struct core_kernel){0};
    if (fd < 0)
        return errno == ENOENT ? "is missing" : "cannot be opened";
    size_t size = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return DAMAGED;
    const char *problem = core_parse(kernel, bytes, size);
    munmap(bytes, size);
    return problem;
}

void core_kernel_append_place(struct buffer *text, const struct core_kernel *kernel)
{
    const uint32_t *block = kernel->block, *thread = kernel->thread;
    if (kernel->line)
        buffer_printf(text, " at %s:%" PRIu64, kernel->file, kernel->line);
    if (kernel->has_thread)
        buffer_printf(text, ", in block (%u, %u, %u), thread (%u, %u, %u)", block[0], block[1],
                      block[2], thread[0], thread[1], thread[2]);
}
