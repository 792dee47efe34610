#include "stack/symbols.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// Reads, and never maps: a file that shrinks under a mapping would raise SIGBUS.
static bool read_at(int fd, void *into, size_t size, uint64_t position)
{
    return pread(fd, into, size, (off_t)position) == (ssize_t)size;
}

static bool read_section(int fd, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *section)
{
    return read_at(fd, section, sizeof *section, header->e_shoff + index * sizeof *section);
}

// The position of the function's name among the section's strings, or 0.
static uint32_t find_in_section(int fd, const Elf64_Shdr *section, uint64_t offset)
{
    Elf64_Sym symbols[512];
    for (uint64_t done = 0, size; done < section->sh_size; done += size) {
        size = min_u64(sizeof symbols, section->sh_size - done);
        if (!read_at(fd, symbols, size, section->sh_offset + done))
            return 0;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + size / sizeof *symbol; symbol++)
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
                offset - symbol->st_value < max_u64(1, symbol->st_size))
                return symbol->st_name;
    }
    return 0;
}

static bool find_in_file(int fd, uint64_t offset, char *name, size_t capacity)
{
    Elf64_Ehdr header;
    Elf64_Shdr section, strings;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < header.e_shnum && read_section(fd, &header, i, &section); i++) {
        bool has_symbols = section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM;
        uint32_t position = has_symbols ? find_in_section(fd, &section, offset) : 0;
        if (!position || !read_section(fd, &header, section.sh_link, &strings))
            continue;
        ssize_t length = pread(fd, name, capacity - 1, (off_t)(strings.sh_offset + position));
        name[length > 0 ? length : 0] = '\0';
        return name[0] != '\0';
    }
    return false;
}

bool symbols_find(const char *path, uint64_t offset, char *name, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool is_found = find_in_file(fd, offset, name, capacity);
    close(fd);
    return is_found;
}
