// Facts about the run, such as its devices. Any thread may post one, and the writer thread puts
// each in the trace. A forked child's trace repeats its parent's.
#pragma once

#include "base/common.h"

enum {
    NOTE_MAX_FACTS = 16
};

struct fact {
    const char *key;  // A literal. NULL ends the list.
    const char *text; // NULL for a number.
    uint64_t number;
};

struct note {
    const char *title;                 // A literal.
    struct fact facts[NOTE_MAX_FACTS]; // A stack's id must be the first.
};

// Copies the note and its texts.
void notes_post(const struct note *note);
// False past the last note.
bool notes_get(size_t position, struct note *note);
