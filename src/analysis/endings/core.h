// Reads the faulting kernel out of a core dump of the driver's. NVIDIA's cudacoredump.h has its
// layout.
#pragma once

#include "format/proto.h"

struct core_kernel {
    char name[1024];   // Demangled. Empty if the dump lacks its code.
    const char *fault; // In words, or NULL if the dump shows none.
    char file[256];    // Empty without line information.
    uint64_t line;
    uint32_t block[3], thread[3];
    bool has_thread;
};

// Both return what is wrong with it, as words to follow its path, or NULL. libelf may change the
// bytes.
const char *core_parse(struct core_kernel *kernel, char *bytes, size_t size);
const char *core_read(struct core_kernel *kernel, const char *path);
// Appends where it was, such as " at a.cu:12, in block (3, 0, 0), thread (37, 0, 0)".
void core_kernel_append_place(struct buffer *text, const struct core_kernel *kernel);
