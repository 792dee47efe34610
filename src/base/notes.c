#include "base/notes.h"

#include "base/names.h"

#include <stdatomic.h>

static _Atomic arena_id posted[256];

void notes_post(const struct note *note)
{
    arena_id id = arena_allocate(sizeof *note);
    if (!id)
        return;
    struct note *copy = arena_at(id);
    *copy = *note;
    for (size_t i = 0; i < NOTE_MAX_FACTS; i++)
        if (note->facts[i].text)
            copy->facts[i].text = names_text(names_add(note->facts[i].text));
    for (size_t i = 0; i < COUNT_OF(posted); i++) {
        arena_id vacant = 0;
        if (atomic_compare_exchange_strong(&posted[i], &vacant, id))
            return;
    }
}

const struct note *notes_get(size_t position)
{
    arena_id id = position < COUNT_OF(posted) ? atomic_load(&posted[position]) : 0;
    return id ? arena_at(id) : NULL;
}
