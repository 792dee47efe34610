#include "record/demangle.h"

#include <setjmp.h>
#include <string.h>

// libsupc++'s demangler without __cxa_demangle's malloc. It returns 0 on success.
int demangle_by_pieces(const char *name, void (*take)(const char *, size_t, void *),
                       void *context) __asm__("__gcclibcxx_demangle_callback");

struct output {
    char *next;
    size_t room;
    jmp_buf overflow;
};

static void take_piece(const char *piece, size_t length, void *context)
{
    struct output *output = context;
    // A short name can stand for gigabytes, and there is no other way to stop the demangler.
    if (length >= output->room)
        longjmp(output->overflow, 1);
    memcpy(output->next, piece, length);
    output->next += length;
    output->room -= length;
    *output->next = '\0';
}

const char *demangle(const char *name, char *room, size_t capacity)
{
    // Without the prefix, a kernel named "f" would be read as the type float.
    if (strncmp(name, "_Z", 2) != 0)
        return name;
    struct output output = {.next = room, .room = capacity};
    if (setjmp(output.overflow) != 0)
        return name;
    return demangle_by_pieces(name, take_piece, &output) == 0 ? room : name;
}
