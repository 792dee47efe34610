#include "base/demangle.h"

#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

// The demangler keeps its tables on the stack, and by default refuses names over 1,024 bytes.
// CUTLASS's kernels have longer ones, and the writer's stack has room for this much.
enum {
    LONGEST_NAME = 8192
};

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

static __attribute__((noinline)) bool demangle_into(const char *name, struct output *output)
{
    if (setjmp(output->overflow) != 0)
        return false;
    return strlen(name) <= LONGEST_NAME &&
           cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT, take_piece,
                                      output);
}

const char *demangle(const char *name, char *room, size_t capacity)
{
    struct output output = {.next = room, .room = capacity};
    // Without the prefix, a kernel named "f" would be read as the type float.
    return strncmp(name, "_Z", 2) == 0 && demangle_into(name, &output) ? room : name;
}
