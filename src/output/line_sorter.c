#include "output/line_sorter.h"

#include "support/heap.h"

#include <stdlib.h>

#define HELD_BYTES (32 * MIB)

struct line {
    uint64_t time_ns;
    uint64_t arrival;
    char *text;
    size_t cost;
};

static bool is_before(const struct line *a, const struct line *b)
{
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->arrival < b->arrival;
}

void line_sorter_add(struct line_sorter *sorter, uint64_t time_ns, const struct buffer *line)
{
    struct line added = {time_ns, sorter->lines_added++,
                         strndup((const char *)line->data, line->size), line->size + sizeof added};
    size_t at = BUFFER_COUNT(&sorter->heap, struct line);
    if (!added.text || !buffer_push(&sorter->heap, sizeof added))
        out_of_memory();
    struct line *heap = BUFFER_ITEMS(&sorter->heap, struct line);
    for (; at > 0 && is_before(&added, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    sorter->held_bytes += added.cost;
}

char *line_sorter_take(struct line_sorter *sorter, bool drain)
{
    if (sorter->heap.size == 0)
        buffer_free(&sorter->heap);
    if (sorter->heap.size == 0 || (!drain && sorter->held_bytes <= HELD_BYTES))
        return NULL;
    struct line *heap = BUFFER_ITEMS(&sorter->heap, struct line);
    struct line first = heap[0];
    sorter->held_bytes -= first.cost;
    sorter->heap.size -= sizeof first;
    size_t count = BUFFER_COUNT(&sorter->heap, struct line);
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[count]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first.text;
}
