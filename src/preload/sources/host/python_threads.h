// Reads the interpreter's threads while they run, without the GIL. Every read is a copy that may
// fail, and none calls the interpreter, which may be shutting down. For the writer thread.
#pragma once

#include "preload/unwind/python_frames.h"

enum {
    PYTHON_MEMO_SIZE = 4096
};

// Start with all zeros, open the copier, and set the interpreter before each use.
struct python_reader {
    const struct interpreter *interpreter;
    size_t tid_offset; // In glibc's own record of a thread.
    struct frame_memo {
        uint64_t key;
        frame_id frame;
    } memos[PYTHON_MEMO_SIZE];
    struct copier copier;
};

struct python_thread {
    uint64_t state; // The address of its PyThreadState.
    int tid;
};

// Zeros if it cannot be read.
struct gil {
    uint64_t start, end;
    uint64_t holder; // A thread's state, or zero while it is free.
    bool is_collecting;
};

// Those that run Python code. Returns how many.
size_t python_list_threads(struct python_reader *reader, struct python_thread *threads,
                           size_t most);
struct gil python_read_gil(const struct python_reader *reader);
// Zero if the read was torn. `root` gets the address of the outermost frame.
stack_id python_sample_stack(struct python_reader *reader, uint64_t state, uint64_t *root);
// python_names.c. The name that `threading` has for the thread with that root. Zero for none.
name_id python_thread_name(struct python_reader *reader, uint64_t root);
