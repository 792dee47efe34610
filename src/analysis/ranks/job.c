#include "analysis/ranks/job.h"

#include "base/settings/ranks.h"

#include <inttypes.h>

enum {
    SPANS_SHOWN = 12
};

static uint64_t key_of_channel(size_t process, struct channel_key key)
{
    return channel_hash(key) + process * GOLDEN_RATIO;
}

const struct rank_channel *job_channel(const struct job *job, size_t process,
                                       struct channel_key key)
{
    return as_pointer(map_get(&job->channels, key_of_channel(process, key)));
}

// A split orders its members by key, and then by their ranks in the parent.
static int compare_members(const void *a, const void *b)
{
    const struct member *first = a, *second = b;
    int64_t keys[] = {(int64_t)first->membership->key, (int64_t)second->membership->key};
    if (first->own_rank != NO_MEMBER || second->own_rank != NO_MEMBER)
        return compare_u64(first->own_rank, second->own_rank);
    return (keys[0] > keys[1]) - (keys[0] < keys[1])
               ?: compare_u64(first->membership->rank, second->membership->rank)
               ?: compare_u64((uint64_t)first->rank->number, (uint64_t)second->rank->number);
}

// Those that left no trace may have joined a split too. So it is known only if its parent is whole.
static void settle(const struct job *job, struct communicator *communicator)
{
    BUFFER_SORT(&communicator->members, struct member, compare_members);
    bool are_all_split = true;
    BUFFER_FOR_EACH(const struct member, member, &communicator->members) {
        const struct rank_membership *membership = member->membership;
        uint64_t position = map_get(&job->positions, membership->parent);
        if (!membership->parent)
            communicator->size = max_u64(communicator->size, membership->size);
        are_all_split &=
            membership->parent && position && membership->local_ranks == 1 &&
            BUFFER_ITEMS(&job->communicators, struct communicator)[position - 1].ranks_seen ==
                membership->size;
    }
    if (!are_all_split)
        return;
    BUFFER_FOR_EACH(struct member, member, &communicator->members)
        member->own_rank = communicator->size++;
}

static int compare_communicators(const void *a, const void *b)
{
    const struct communicator *first = a, *second = b;
    return compare_u64(second->members.size, first->members.size)
               ?: compare_u64((uint64_t)BUFFER_ITEMS(&first->members, struct member)->rank->number,
                              (uint64_t)BUFFER_ITEMS(&second->members, struct member)->rank->number)
               ?: compare_u64(first->id, second->id);
}

void job_connect(struct job *job)
{
    for (size_t process = 0; process < job_size(job); process++) {
        const struct rank *rank = job_rank(job, process);
        BUFFER_FOR_EACH(const struct rank_membership, membership, &rank->memberships) {
            struct communicator *communicator =
                must_row(&job->communicators, &job->positions, membership->communicator,
                         sizeof *communicator);
            bool is_told = membership->size && !membership->parent && membership->local_ranks == 1;
            communicator->id = membership->communicator;
            communicator->ranks_seen += membership->local_ranks;
            *MUST_PUSH(&communicator->members, struct member) =
                (struct member){process, rank, membership, is_told ? membership->rank : NO_MEMBER};
        }
        BUFFER_FOR_EACH(const struct rank_channel, channel, &rank->channels)
            must_put(&job->channels, key_of_channel(process, channel->key), (uintptr_t)channel);
    }
    BUFFER_FOR_EACH(struct communicator, communicator, &job->communicators)
        settle(job, communicator);
    map_free(&job->positions);
    BUFFER_SORT(&job->communicators, struct communicator, compare_communicators);
}

const struct member *communicator_peer(const struct communicator *communicator,
                                       const struct member *asker, uint64_t peer)
{
    const struct member *members = BUFFER_ITEMS(&communicator->members, struct member);
    size_t count = communicator_member_count(communicator);
    if (asker->own_rank == NO_MEMBER)
        return NULL;
    if (peer < count && members[peer].own_rank == peer)
        return &members[peer];
    for (size_t i = 0; i < count; i++)
        if (members[i].own_rank == peer)
            return &members[i];
    return NULL;
}

static int compare_numbers(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

void job_name_ranks(const struct job *job, const struct buffer *positions, bool by_pid,
                    struct buffer *text)
{
    struct buffer sorted = {0};
    bool has_ranks = !by_pid;
    BUFFER_FOR_EACH(const size_t, position, positions)
        has_ranks &= job_rank(job, *position)->number != NO_RANK;
    BUFFER_FOR_EACH(const size_t, position, positions)
        *MUST_PUSH(&sorted, uint64_t) =
            has_ranks ? (uint64_t)job_rank(job, *position)->number : job_rank(job, *position)->pid;
    BUFFER_SORT(&sorted, uint64_t, compare_numbers);
    const uint64_t *numbers = BUFFER_ITEMS(&sorted, uint64_t);
    size_t count = BUFFER_COUNT(&sorted, uint64_t), spans = 0;
    buffer_printf(text, "%s%s ", has_ranks ? "rank" : "process",
                  count > 1 ? (has_ranks ? "s" : "es") : "");
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (has_ranks && last + 1 < count && numbers[last + 1] <= numbers[last] + 1)
            last++;
        if (spans++ == SPANS_SHOWN) {
            buffer_printf(text, " and %zu more", count - first);
            break;
        }
        buffer_printf(text, "%s%" PRIu64, first ? ", " : "", numbers[first]);
        if (numbers[last] > numbers[first])
            buffer_printf(text, "-%" PRIu64, numbers[last]);
    }
    buffer_free(&sorted);
}

void job_name_members(const struct job *job, const struct communicator *communicator,
                      struct buffer *text)
{
    struct buffer positions = {0};
    BUFFER_FOR_EACH(const struct member, member, &communicator->members)
        *MUST_PUSH(&positions, size_t) = member->process;
    job_name_ranks(job, &positions, false, text);
    if (communicator->size > communicator->ranks_seen)
        buffer_printf(text, " and %" PRIu64 " with no trace",
                      communicator->size - communicator->ranks_seen);
    buffer_free(&positions);
}

void job_free(struct job *job)
{
    BUFFER_FOR_EACH(struct communicator, communicator, &job->communicators)
        buffer_free(&communicator->members);
    buffer_free(&job->communicators);
    buffer_free(&job->ranks);
    map_free(&job->channels);
}
