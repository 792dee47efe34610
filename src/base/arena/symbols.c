#include "base/arena/symbols.h"

#include "base/memory.h"
#include "base/os/files.h"

#include <fcntl.h>
#include <unistd.h>

struct function {
    uint32_t start;
    uint32_t symbol;
};

struct symbol_file {
    int fd;
    bool is_indexed;
    Elf64_Shdr table, strings;
    struct buffer functions; // By start. PyTorch's libraries have too many to search one by one.
};

uint32_t notes_find_build_id(const uint8_t *notes, const Elf64_Phdr *segment,
                             uint8_t id[BUILD_ID_MAX])
{
    size_t unit = segment->p_align == 8 ? 8 : 4;
    Elf64_Nhdr note;
    for (size_t at = 0; at + sizeof note <= segment->p_filesz;) {
        memcpy(&note, notes + at, sizeof note);
        size_t body = at + round_up(sizeof note + note.n_namesz, unit);
        if (body + note.n_descsz > segment->p_filesz)
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(notes + at + sizeof note, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            memcpy(id, notes + body, min_u64(note.n_descsz, BUILD_ID_MAX));
            return (uint32_t)min_u64(note.n_descsz, BUILD_ID_MAX);
        }
        at = body + round_up(note.n_descsz, unit);
    }
    return 0;
}

// Reads, and never maps: a file that shrinks under a mapping would raise SIGBUS.
static bool read_at(int fd, void *into, size_t size, uint64_t position)
{
    return pread(fd, into, size, (off_t)position) == (ssize_t)size;
}

static bool is_same_file(int fd, const Elf64_Ehdr *header, const struct binary *binary)
{
    struct stat status;
    if (!binary->build_id_size)
        return fstat(fd, &status) == 0 && (uint64_t)status.st_size == binary->file_size &&
               file_modified_ns(&status) == binary->modified_ns;
    Elf64_Phdr segment;
    for (size_t i = 0; i < header->e_phnum; i++) {
        uint8_t notes[1024], id[BUILD_ID_MAX];
        if (!read_at(fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment))
            break;
        segment.p_filesz = min_u64(segment.p_filesz, sizeof notes);
        if (segment.p_type == PT_NOTE && read_at(fd, notes, segment.p_filesz, segment.p_offset) &&
            notes_find_build_id(notes, &segment, id) == binary->build_id_size)
            return memcmp(id, binary->build_id, binary->build_id_size) == 0;
    }
    return false;
}

static bool read_section(int fd, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section)
{
    return read_at(fd, section, sizeof *section, header->e_shoff + index * sizeof *section);
}

// By radix, since qsort() calls malloc.
static void sort_functions(struct buffer *functions)
{
    size_t count = BUFFER_COUNT(functions, struct function);
    struct function *from = BUFFER_ITEMS(functions, struct function);
    struct function *spare = memory_zeroed(functions->size);
    struct function *to = spare;
    for (unsigned shift = 0; spare && shift < 32; shift += 8) {
        size_t places[257] = {0};
        for (size_t i = 0; i < count; i++)
            places[(from[i].start >> shift & 0xff) + 1]++;
        for (size_t digit = 1; digit < COUNT_OF(places); digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[places[from[i].start >> shift & 0xff]++] = from[i];
        struct function *emptied = from;
        from = to;
        to = emptied;
    }
    if (!spare)
        functions->size = 0;
    memory_free(spare);
}

static void build_index(struct symbol_file *file, const Elf64_Ehdr *header)
{
    file->is_indexed = true;
    Elf64_Shdr section;
    for (size_t i = 0; i < header->e_shnum && read_section(file->fd, header, i, &section); i++)
        if (section.sh_type == SHT_SYMTAB ||
            (section.sh_type == SHT_DYNSYM && !file->table.sh_type))
            file->table = section;
    if (!read_section(file->fd, header, file->table.sh_link, &file->strings))
        return;
    Elf64_Sym batch[2048];
    size_t total = file->table.sh_size / sizeof *batch;
    for (size_t first = 0; first < total; first += COUNT_OF(batch)) {
        size_t count = min_u64(COUNT_OF(batch), total - first);
        if (!read_at(file->fd, batch, count * sizeof *batch,
                     file->table.sh_offset + first * sizeof *batch))
            break;
        for (size_t i = 0; i < count; i++)
            if (ELF64_ST_TYPE(batch[i].st_info) == STT_FUNC && batch[i].st_shndx != SHN_UNDEF &&
                batch[i].st_value <= UINT32_MAX)
                buffer_append(
                    &file->functions,
                    &(struct function){(uint32_t)batch[i].st_value, (uint32_t)(first + i)},
                    sizeof(struct function));
    }
    sort_functions(&file->functions);
}

static void close_file(struct symbol_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

static struct symbol_file *open_file(struct symbols *symbols, binary_id id)
{
    if (!map_get(&symbols->positions, id)) {
        buffer_append(&symbols->files, &(struct symbol_file){.fd = -1}, sizeof(struct symbol_file));
        if (symbols->files.failed ||
            !map_put(&symbols->positions, id, BUFFER_COUNT(&symbols->files, struct symbol_file)))
            return NULL;
    }
    struct symbol_file *file =
        &BUFFER_ITEMS(&symbols->files, struct symbol_file)[map_get(&symbols->positions, id) - 1];
    if (file->fd >= 0)
        return file;
    const struct binary *binary = interned_bytes(id);
    Elf64_Ehdr header;
    file->fd = open(names_text(binary->path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (!read_at(file->fd, &header, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || !is_same_file(file->fd, &header, binary)) {
        close_file(file);
        return NULL;
    }
    if (!file->is_indexed)
        build_index(file, &header);
    return file;
}

bool symbols_find(struct symbols *symbols, binary_id binary, uint64_t offset, char *name,
                  size_t capacity)
{
    const struct symbol_file *file = binary ? open_file(symbols, binary) : NULL;
    if (!file)
        return false;
    const struct function *functions = BUFFER_ITEMS(&file->functions, struct function);
    size_t after = 0;
    for (size_t end = BUFFER_COUNT(&file->functions, struct function); after < end;) {
        size_t middle = after + (end - after) / 2;
        if (functions[middle].start <= offset)
            after = middle + 1;
        else
            end = middle;
    }
    Elf64_Sym symbol;
    if (after == 0 ||
        !read_at(file->fd, &symbol, sizeof symbol,
                 file->table.sh_offset + functions[after - 1].symbol * sizeof symbol) ||
        offset - symbol.st_value >= max_u64(1, symbol.st_size))
        return false;
    ssize_t length =
        pread(file->fd, name, capacity - 1, (off_t)(file->strings.sh_offset + symbol.st_name));
    name[length > 0 ? length : 0] = '\0';
    // A symbol table may spell out a version, as in "memcpy@@GLIBC_2.14".
    name[strcspn(name, "@")] = '\0';
    return name[0] != '\0';
}

void symbols_rest(struct symbols *symbols)
{
    for (size_t i = 0; i < BUFFER_COUNT(&symbols->files, struct symbol_file); i++)
        close_file(&BUFFER_ITEMS(&symbols->files, struct symbol_file)[i]);
}
