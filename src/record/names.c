#include "record/names.h"

#include "base/map.h"

#include <stdatomic.h>
#include <string.h>

enum {
    BUCKET_COUNT = 1 << 13
};
#define OVERFLOW_ID UINT32_MAX

struct name {
    name_id next;
    char text[];
};

static _Atomic name_id buckets[BUCKET_COUNT];

name_id names_add(const char *text)
{
    size_t length = strnlen(text, NAME_MAX_LENGTH);
    _Atomic name_id *bucket = &buckets[hash_text(text, length) % BUCKET_COUNT];
    name_id head = atomic_load(bucket);
    for (name_id id = head; id;) {
        const struct name *known = arena_at(id);
        if (strncmp(known->text, text, length) == 0 && known->text[length] == '\0')
            return id;
        id = known->next;
    }
    name_id id = arena_allocate(sizeof(struct name) + length + 1);
    if (!id)
        return OVERFLOW_ID;
    struct name *name = arena_at(id);
    memcpy(name->text, text, length);
    // Two threads may add one name at once. Both copies work.
    do
        name->next = head;
    while (!atomic_compare_exchange_weak(bucket, &head, id));
    return id;
}

const char *names_text(name_id id)
{
    return id == OVERFLOW_ID ? "(too many names)" : ((const struct name *)arena_at(id))->text;
}
