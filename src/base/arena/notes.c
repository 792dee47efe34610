#include "base/arena/notes.h"

#include "base/arena/intern.h"
#include "base/arena/names.h"

struct stored_note {
    name_id title;
    uint32_t count;
    struct {
        name_id key, text;
        uint64_t number;
    } facts[NOTE_MAX_FACTS];
};

// The list lies in the arena, so that its mirror has it too.
static _Atomic arena_id *place_of(size_t position)
{
    return arena_at(ARENA_FIXED_PART + (arena_id)position);
}

void notes_post(const struct note *note)
{
    struct stored_note stored = {.title = names_add(note->title)};
    for (const struct fact *fact = note->facts; stored.count < NOTE_MAX_FACTS && fact->key;
         fact++) {
        stored.facts[stored.count].key = names_add(fact->key);
        stored.facts[stored.count].text = fact->text ? names_add(fact->text) : 0;
        stored.facts[stored.count++].number = fact->number;
    }
    arena_id id = intern(&stored, sizeof stored, SIZE_MAX);
    for (size_t i = 0; id && i < ARENA_FIXED_UNITS; i++) {
        arena_id vacant = 0;
        if (atomic_compare_exchange_strong(place_of(i), &vacant, id)) {
            arena_publish(ARENA_FIXED_PART + (arena_id)i, ARENA_UNIT);
            return;
        }
    }
}

bool notes_get(size_t position, struct note *note)
{
    arena_id id = arena_used() > ARENA_UNIT * (ARENA_FIXED_PART + ARENA_FIXED_UNITS) &&
                          position < ARENA_FIXED_UNITS
                      ? atomic_load(place_of(position))
                      : 0;
    if (!id)
        return false;
    const struct stored_note *stored = interned_bytes(id);
    *note = (struct note){.title = names_text(stored->title)};
    for (size_t i = 0; i < stored->count && i < NOTE_MAX_FACTS; i++)
        note->facts[i] =
            (struct fact){names_text(stored->facts[i].key),
                          stored->facts[i].text ? names_text(stored->facts[i].text) : NULL,
                          stored->facts[i].number};
    return true;
}
