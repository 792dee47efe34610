#include "reader/events.h"

#include "support/set.h"

// The older half is played when this many wait. That half is more than the library's backlog.
enum {
    MOST_WAITING = 1 << 20
};

// A stretch that is already in order. They are merged through a heap.
struct run {
    uint64_t time_ns;
    uint32_t next, end;
};

static bool is_before(const struct run *a, const struct run *b)
{
    return a->time_ns < b->time_ns || (a->time_ns == b->time_ns && a->next < b->next);
}

static void sift_down(struct run *heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[at]))
            return;
        struct run parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static size_t make_heap(struct happenings *happenings)
{
    struct run *heap = BUFFER_ITEMS(&happenings->runs, struct run);
    size_t count = BUFFER_COUNT(&happenings->runs, struct run);
    for (size_t i = count / 2; i-- > 0;)
        sift_down(heap, count, i);
    return count;
}

// Adds the happening at this position to the last run, or starts one.
static void extend_runs(struct happenings *happenings, uint32_t position)
{
    const struct happening *added = BUFFER_ITEMS(&happenings->waiting, struct happening) + position;
    if (position && added[-1].time_ns <= added->time_ns)
        ((struct run *)(void *)(happenings->runs.data + happenings->runs.size))[-1].end++;
    else
        *(struct run *)must_push(&happenings->runs, sizeof(struct run)) =
            (struct run){added->time_ns, position, position + 1};
}

static void play_oldest(struct happenings *happenings, size_t count)
{
    enum {
        WAS_PLAYED = UINT8_MAX
    };
    struct happening *all = BUFFER_ITEMS(&happenings->waiting, struct happening);
    struct run *heap = BUFFER_ITEMS(&happenings->runs, struct run);
    for (size_t runs = make_heap(happenings); count > 0; count--) {
        struct happening *next = &all[heap->next++];
        happenings->played_until_ns = max_u64(happenings->played_until_ns, next->time_ns);
        next->time_ns = happenings->played_until_ns;
        next->end_ns = max_u64(next->end_ns, next->time_ns);
        happenings->play(happenings->context, next);
        next->kind = WAS_PLAYED;
        if (heap->next < heap->end)
            heap->time_ns = next[1].time_ns;
        else
            *heap = heap[--runs];
        sift_down(heap, runs, 0);
    }
    uint32_t kept = 0;
    happenings->runs.size = 0;
    BUFFER_FOR_EACH(const struct happening, happening, &happenings->waiting) {
        if (happening->kind != WAS_PLAYED) {
            all[kept] = *happening;
            extend_runs(happenings, kept++);
        }
    }
    happenings->waiting.size = kept * sizeof *all;
}

void happenings_add(struct happenings *happenings, const struct happening *happening)
{
    size_t count = BUFFER_COUNT(&happenings->waiting, struct happening);
    *(struct happening *)must_have(buffer_reserve(&happenings->waiting, sizeof *happening)) =
        *happening;
    happenings->waiting.size += sizeof *happening;
    extend_runs(happenings, (uint32_t)count);
    if (count + 1 == MOST_WAITING)
        play_oldest(happenings, MOST_WAITING / 2);
}

void happenings_finish(struct happenings *happenings)
{
    play_oldest(happenings, BUFFER_COUNT(&happenings->waiting, struct happening));
    buffer_free(&happenings->waiting);
    buffer_free(&happenings->runs);
}
