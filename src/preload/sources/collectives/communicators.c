#include "preload/sources/collectives/communicators.h"

#include "base/os/shield.h"
#include "preload/session/session.h"

enum {
    INDEX_SIZE = 2 * MAX_SERIES,
    MOST_UNNAMED = 64
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map positions; // Of communicators, plus one.
static struct unnamed {
    struct membership membership;
    uint64_t group;
} unnamed[MOST_UNNAMED];
static size_t unnamed_count;
static _Atomic uint16_t series_index[INDEX_SIZE]; // Read without the lock. Positions, plus one.

static struct collective_log *the_log(void)
{
    return &session_pool()->collectives;
}

static struct communicator_row *find_or_add(uint64_t id)
{
    struct collective_log *log = the_log();
    uint64_t known = map_get(&positions, id);
    uint32_t count = log->communicator_count;
    if (known)
        return &log->communicators[known - 1];
    if (count == MAX_COMMUNICATORS || !map_put(&positions, id, count + 1))
        return NULL;
    struct communicator_row *row = &log->communicators[count];
    backing_provide(row, sizeof *row);
    row->id = id;
    log->communicator_count = count + 1;
    return row;
}

static void describe(struct communicator_row *row, struct membership membership)
{
    row->membership = membership;
    row->edition++;
}

void communicators_join(uint64_t id, struct membership membership, uint64_t group)
{
    lock_take(&lock);
    struct communicator_row *row = id ? find_or_add(id) : NULL;
    if (row) {
        membership.local_ranks += row->membership.local_ranks;
        describe(row, membership);
    } else if (!id && unnamed_count < MOST_UNNAMED) {
        unnamed[unnamed_count++] = (struct unnamed){membership, group};
    }
    lock_release(&lock);
}

void communicators_confirm(uint64_t id, int size, int rank)
{
    lock_take(&lock);
    struct communicator_row *row = find_or_add(id);
    if (row && row->membership.local_ranks <= 1)
        describe(row, (struct membership){.size = size, rank, .local_ranks = 1});
    lock_release(&lock);
}

// An id that first shows in an operation is one of those that were made without. Which one does not
// matter if they are all alike, or are the ranks of one communicator that were made together.
static struct membership adopt_unnamed(void)
{
    struct membership first = unnamed[0].membership;
    bool are_alike = unnamed_count > 0, are_one = unnamed_count > 1;
    for (size_t i = 1; i < unnamed_count; i++) {
        const struct membership *other = &unnamed[i].membership;
        are_alike &= memcmp(other, &first, sizeof first) == 0;
        are_one &= other->size == first.size && other->parent == first.parent &&
                   unnamed[i].group == unnamed[0].group;
        for (size_t j = 0; j < i; j++)
            are_one &= other->rank != unnamed[j].membership.rank;
    }
    if (!are_alike && !are_one)
        return (struct membership){.local_ranks = 1};
    first.local_ranks = are_one ? (uint32_t)unnamed_count : first.local_ranks;
    unnamed_count = are_one ? 0 : unnamed_count - 1;
    return first;
}

// The series' position plus one, or zero. `place` gets where it is in the index, or belongs.
static uint16_t probe(uint64_t id, enum collective_kind kind, int peer, _Atomic uint16_t **place)
{
    const struct collective_log *log = the_log();
    for (uint64_t at = hash_integer(id + ((uint64_t)peer << 8 | kind));; at++) {
        *place = &series_index[at % INDEX_SIZE];
        uint16_t number = atomic_load_explicit(*place, memory_order_acquire);
        const struct series_row *row = &log->series[number - !!number];
        if (!number || (row->kind == kind && row->peer == peer &&
                        log->communicators[row->communicator].id == id))
            return number;
    }
}

static COLD_CODE uint16_t add_series(uint64_t id, enum collective_kind kind, int peer)
{
    struct collective_log *log = the_log();
    lock_take(&lock);
    _Atomic uint16_t *place;
    uint16_t number = probe(id, kind, peer, &place);
    struct communicator_row *communicator = find_or_add(id);
    if (!number && communicator && log->series_count < MAX_SERIES) {
        if (!communicator->edition)
            describe(communicator, adopt_unnamed());
        struct series_row *row = &log->series[log->series_count];
        backing_provide(row, sizeof *row);
        row->peer = peer;
        row->communicator = (uint16_t)(communicator - log->communicators);
        row->kind = (uint8_t)kind;
        *place = number = (uint16_t)++log->series_count;
    }
    lock_release(&lock);
    return number;
}

struct series_row *communicators_series(uint64_t id, enum collective_kind kind, int peer)
{
    _Atomic uint16_t *place;
    uint16_t number = probe(id, kind, peer, &place) ?: add_series(id, kind, peer);
    return number ? &the_log()->series[number - 1] : NULL;
}

void communicators_forget(void)
{
    if (positions.count)
        memset(series_index, 0, sizeof series_index);
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    positions = (struct map){0};
    unnamed_count = 0;
}
