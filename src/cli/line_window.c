#include "cli/line_window.h"

#include "cli/cli.h"

#include <stdlib.h>

#define WINDOW_BYTES (32 * MIB)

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

void line_window_add(struct line_window *window, uint64_t time_ns, const struct buffer *line)
{
    struct line added = {time_ns, window->lines_added++,
                         strndup((const char *)line->data, line->size), line->size + sizeof added};
    size_t at = BUFFER_COUNT(&window->heap, struct line);
    if (!added.text || !buffer_push(&window->heap, sizeof added))
        cli_out_of_memory();
    struct line *heap = BUFFER_ITEMS(&window->heap, struct line);
    for (; at > 0 && is_before(&added, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
    window->held_bytes += added.cost;
}

char *line_window_take(struct line_window *window, bool drain)
{
    if (window->heap.size == 0)
        buffer_free(&window->heap);
    if (window->heap.size == 0 || (!drain && window->held_bytes <= WINDOW_BYTES))
        return NULL;
    struct line *heap = BUFFER_ITEMS(&window->heap, struct line);
    struct line first = heap[0];
    window->held_bytes -= first.cost;
    window->heap.size -= sizeof first;
    size_t count = BUFFER_COUNT(&window->heap, struct line);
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
