#include "analysis/ranks/stalls.h"

// One member's side of a channel.
struct side {
    size_t process;
    const struct rank *rank;
    uint64_t local_ranks;
    uint64_t entered, finished;
    const struct rank_operation *operations;
    size_t count;
    bool is_out; // It will not run what it has entered.
};

static struct side side_of(const struct job *job, const struct member *member,
                           struct channel_key key)
{
    const struct rank_channel *channel = job_channel(job, member->process, key);
    uint64_t local = max_u64(member->membership->local_ranks, 1);
    struct side side = {member->process, member->rank, .local_ranks = local};
    if (!channel)
        return side;
    side.entered = channel->entered / local;
    // A rank that aborts its communicators lets their kernels end.
    side.finished = member->rank->has_aborted ? 0 : channel->finished / local;
    side.operations =
        BUFFER_ITEMS(&member->rank->operations, struct rank_operation) + channel->first;
    side.count = channel->count;
    return side;
}

// That one, or else the first after it that is still known. NULL if it has not been entered.
static const struct rank_operation *operation_from(const struct side *side, uint64_t sequence)
{
    for (size_t i = 0; sequence <= side->entered && i < side->count; i++)
        if (side->operations[i].sequence / side->local_ranks >= sequence)
            return &side->operations[i];
    return NULL;
}

// Zero unless it waits for that operation, and has for long.
static uint64_t waited_ns(const struct side *side, uint64_t sequence)
{
    const struct rank_operation *operation = operation_from(side, sequence);
    if (!operation || !side->rank->waiting || side->finished >= sequence || side->is_out)
        return 0;
    uint64_t ns = side->rank->end_ns - min_u64(side->rank->end_ns, operation->time_ns);
    return ns >= STALL_NS ? ns : 0;
}

// A live process's file grows ever more seldom while it waits. And one that was killed well into
// the wait, as by a watchdog, is a victim too.
static void find_those_out(struct buffer *sides)
{
    uint64_t most = 0, until_ns = 0, longest_ns = 0;
    BUFFER_FOR_EACH(const struct side, side, sides) {
        most = max_u64(most, side->entered);
        uint64_t ns = waited_ns(side, side->entered);
        until_ns = ns > longest_ns ? side->rank->wall_end_ns : until_ns;
        longest_ns = max_u64(longest_ns, ns);
    }
    BUFFER_FOR_EACH(struct side, side, sides) {
        const struct rank *rank = side->rank;
        bool is_gone = rank->fate != FATE_RUNNING && rank->wall_end_ns &&
                       rank->wall_end_ns + max_u64(STALL_NS, longest_ns / 3 * 2) < until_ns;
        side->is_out =
            side->finished < most && (is_gone || rank->has_faulted || rank->runs_own_kernel);
    }
}

static uint64_t likeness(const struct rank_operation *operation)
{
    uint64_t kind = collective_has_peer(operation->kind) ? COLLECTIVE_SEND : operation->kind;
    return hash_integer(operation->bytes) + hash_integer(operation->count << 8 | kind) * 3 ?: 1;
}

// Zero if there is none. A replay numbers its operations in an order of its own.
static uint64_t first_mismatch(const struct buffer *sides)
{
    struct map seen = {0};
    uint64_t first = UINT64_MAX;
    BUFFER_FOR_EACH(const struct side, side, sides) {
        for (size_t i = 0; side->local_ranks == 1 && i < side->count; i++) {
            const struct rank_operation *operation = &side->operations[i];
            uint64_t key = 2 * operation->sequence + operation->is_in_graph,
                     known = map_get(&seen, key);
            if (!known)
                must_put(&seen, key, likeness(operation));
            else if (known != likeness(operation))
                first = min_u64(first, operation->sequence);
        }
    }
    map_free(&seen);
    return first == UINT64_MAX ? 0 : first;
}

// The first operation that some member will not run. If there is none, the oldest that nobody is
// known to have finished.
static uint64_t stuck_sequence(const struct buffer *sides)
{
    uint64_t least = UINT64_MAX, most = 0, finished = 0;
    bool is_any_out = false;
    BUFFER_FOR_EACH(const struct side, side, sides) {
        least = min_u64(least, side->entered);
        most = max_u64(most, side->entered);
        finished = max_u64(finished, side->finished);
        is_any_out |= side->is_out;
    }
    return least < most && !is_any_out ? least + 1 : min_u64(least, finished) + 1;
}

static void join_party(struct stall *stall, const struct side *side, bool tells_apart)
{
    static const struct user_frames nowhere;
    const struct rank_operation *operation = operation_from(side, stall->sequence);
    uint64_t last = operation ? operation->sequence / side->local_ranks : 0;
    if (operation && last - min_u64(last, operation->count) >= stall->sequence)
        operation = NULL;
    struct stall_party *party = NULL;
    BUFFER_FOR_EACH(struct stall_party, known, &stall->parties)
        if (!tells_apart || !operation || !known->operation ||
            likeness(known->operation) == likeness(operation))
            party = party ?: known;
    party = party ?: MUST_PUSH(&stall->parties, struct stall_party);
    if (!party->operation) {
        party->operation = operation;
        party->frames =
            operation && operation->place
                ? &BUFFER_ITEMS(&side->rank->places, struct user_frames)[operation->place - 1]
                : &nowhere;
    }
    *MUST_PUSH(&party->processes, size_t) = side->process;
}

static int compare_parties(const void *a, const void *b)
{
    const struct stall_party *first = a, *second = b;
    return compare_u64(second->processes.size, first->processes.size)
               ?: compare_u64(*BUFFER_ITEMS(&first->processes, size_t),
                              *BUFFER_ITEMS(&second->processes, size_t));
}

static void stall_free(struct stall *stall)
{
    BUFFER_FOR_EACH(struct stall_party, party, &stall->parties)
        buffer_free(&party->processes);
    buffer_free(&stall->parties);
    buffer_free(&stall->waiting);
    buffer_free(&stall->absent);
}

// Processes are read one after another, so a running one may have entered it since.
static bool was_read_too_early(const struct side *side, uint64_t entered_wall_ns)
{
    return side->rank->fate == FATE_RUNNING && side->rank->wall_end_ns < entered_wall_ns;
}

static void examine(struct stalls *stalls, const struct communicator *communicator,
                    struct buffer *sides)
{
    find_those_out(sides);
    uint64_t mismatch = first_mismatch(sides), stuck = stuck_sequence(sides), entered_wall_ns = 0;
    struct stall stall = {communicator, .sequence = mismatch ?: stuck};
    bool are_all_blocked = true;
    BUFFER_FOR_EACH(const struct side, side, sides) {
        uint64_t ns = waited_ns(side, max_u64(stall.sequence, side->finished + 1));
        if (ns)
            *MUST_PUSH(&stall.waiting, size_t) = side->process;
        entered_wall_ns = ns > stall.age_ns ? side->rank->wall_end_ns - ns : entered_wall_ns;
        stall.age_ns = max_u64(stall.age_ns, ns);
        are_all_blocked &= ns && side->rank->waiting == WAITS_IN_CALL;
    }
    BUFFER_FOR_EACH(const struct side, side, sides) {
        if (side->entered >= stall.sequence && (mismatch || !side->is_out))
            join_party(&stall, side, mismatch);
        else if (side->is_out || !was_read_too_early(side, entered_wall_ns))
            *MUST_PUSH(&stall.absent, size_t) = side->process;
    }
    BUFFER_SORT(&stall.parties, struct stall_party, compare_parties);
    if (stall.waiting.size && (mismatch || stall.absent.size || are_all_blocked))
        *MUST_PUSH(&stalls->each, struct stall) = stall;
    else
        stall_free(&stall);
    sides->size = 0;
}

// Each pair is looked at from the sender's side, if that has ever sent.
static void examine_peers(struct stalls *stalls, const struct job *job,
                          const struct communicator *communicator, const struct member *member,
                          struct buffer *sides)
{
    BUFFER_FOR_EACH(const struct rank_channel, channel, &member->rank->channels) {
        struct channel_key key = channel->key;
        if (key.communicator != communicator->id || !key.kind ||
            member->membership->local_ranks != 1)
            continue;
        const struct member *peer = communicator_peer(communicator, member, key.peer);
        bool sends = key.kind == COLLECTIVE_SEND;
        struct channel_key opposite = {
            key.communicator, sends ? COLLECTIVE_RECEIVE : COLLECTIVE_SEND, member->own_rank};
        if (peer == member || (peer && !sends && job_channel(job, peer->process, opposite)))
            continue;
        *MUST_PUSH(sides, struct side) = side_of(job, member, key);
        if (peer)
            *MUST_PUSH(sides, struct side) = side_of(job, peer, opposite);
        examine(stalls, communicator, sides);
    }
}

enum role {
    WAITS = 1,
    IS_AWAITED = 2,
    IS_ROOT = 4
};

static void give_role(uint8_t *roles, const struct buffer *processes, enum role role)
{
    BUFFER_FOR_EACH(const size_t, process, processes)
        roles[*process] |= role;
}

static bool has_any(const uint8_t *roles, const struct buffer *processes, enum role role)
{
    bool is_found = false;
    BUFFER_FOR_EACH(const size_t, process, processes)
        is_found |= roles[*process] & role;
    return is_found;
}

// Of two parties of one size, neither can be told to be right.
static void blame_mismatch(uint8_t *roles, const struct stall *stall)
{
    const struct stall_party *largest = BUFFER_ITEMS(&stall->parties, struct stall_party);
    BUFFER_FOR_EACH(const struct stall_party, party, &stall->parties)
        if (party > largest || party[1].processes.size == party->processes.size)
            give_role(roles, &party->processes, IS_ROOT);
}

// Leaves as awaited only those that some other of them waits for.
static void keep_circles(const struct stalls *stalls, uint8_t *roles, size_t count)
{
    for (bool has_shrunk = true; has_shrunk;) {
        BUFFER_FOR_EACH(const struct stall, stall, &stalls->each)
            if (has_any(roles, &stall->waiting, IS_AWAITED))
                give_role(roles, &stall->absent, IS_ROOT);
        has_shrunk = false;
        for (size_t i = 0; i < count; i++) {
            has_shrunk |= (roles[i] & IS_AWAITED) && !(roles[i] & IS_ROOT);
            roles[i] = roles[i] & IS_ROOT ? roles[i] & ~IS_ROOT : roles[i] & ~IS_AWAITED;
        }
    }
}

static void list_roots(struct stalls *stalls, const struct job *job, uint8_t *roles)
{
    size_t count = job_size(job);
    bool has_root = false, has_idle = false;
    for (size_t i = 0; i < count; i++) {
        roles[i] |= (roles[i] & (WAITS | IS_AWAITED)) == IS_AWAITED ? IS_ROOT : 0;
        has_root |= roles[i] & IS_ROOT;
    }
    // Those that are making a communicator wait for whoever is not.
    bool has_other = false;
    for (size_t i = 0; i < count; i++)
        has_other |= (roles[i] & IS_ROOT) && !job_rank(job, i)->is_joining;
    for (size_t i = 0; has_other && i < count; i++)
        roles[i] &= job_rank(job, i)->is_joining ? ~IS_ROOT : ~0;
    if (!has_root)
        keep_circles(stalls, roles, count);
    // One that is in no call only happens to have an operation under way.
    for (size_t i = 0; !has_root && i < count; i++)
        has_idle |= (roles[i] & IS_AWAITED) && job_rank(job, i)->waiting != WAITS_IN_CALL;
    for (size_t i = 0; i < count; i++) {
        if (!has_root && (roles[i] & IS_AWAITED) &&
            (!has_idle || job_rank(job, i)->waiting != WAITS_IN_CALL))
            roles[i] |= IS_ROOT;
        if (roles[i] & IS_ROOT)
            *MUST_PUSH(&stalls->roots, size_t) = i;
    }
    stalls->is_circle = !has_root && !has_idle && stalls->roots.size;
}

static int compare_stalls(const void *a, const void *b)
{
    const struct stall *first = a, *second = b;
    return stall_is_mismatch(second) - stall_is_mismatch(first) ?: second->has_root - first->has_root
               ?: compare_u64(first->absent.size, second->absent.size)
               ?: compare_u64(second->age_ns, first->age_ns);
}

// One that all have entered is held up by whatever holds its members up, if anything is known to.
static void drop_the_blameless(struct stalls *stalls)
{
    size_t kept = 0;
    BUFFER_FOR_EACH(struct stall, stall, &stalls->each) {
        if (!stalls->roots.size || stall->absent.size || stall_is_mismatch(stall))
            BUFFER_ITEMS(&stalls->each, struct stall)[kept++] = *stall;
        else
            stall_free(stall);
    }
    stalls->each.size = kept * sizeof(struct stall);
}

void stalls_find(struct stalls *stalls, const struct job *job)
{
    struct buffer sides = {0};
    BUFFER_FOR_EACH(const struct communicator, communicator, &job->communicators) {
        if (communicator->size == 1)
            continue;
        BUFFER_FOR_EACH(const struct member, member, &communicator->members)
            examine_peers(stalls, job, communicator, member, &sides);
        BUFFER_FOR_EACH(const struct member, member, &communicator->members)
            *MUST_PUSH(&sides, struct side) =
                side_of(job, member, channel_of(communicator->id, 0, 0));
        examine(stalls, communicator, &sides);
    }
    buffer_free(&sides);
    uint8_t *roles = must_have(calloc(job_size(job) + 1, 1));
    BUFFER_FOR_EACH(const struct stall, stall, &stalls->each) {
        bool is_mismatch = stall_is_mismatch(stall),
             lacks_traces = stall->communicator->size > stall->communicator->ranks_seen;
        if (is_mismatch || stall->absent.size || lacks_traces)
            give_role(roles, &stall->waiting, WAITS);
        if (is_mismatch)
            blame_mismatch(roles, stall);
        else
            give_role(roles, &stall->absent, IS_AWAITED);
    }
    list_roots(stalls, job, roles);
    BUFFER_FOR_EACH(struct stall, stall, &stalls->each)
        stall->has_root = stall_is_mismatch(stall) || has_any(roles, &stall->absent, IS_ROOT);
    free(roles);
    drop_the_blameless(stalls);
    BUFFER_SORT(&stalls->each, struct stall, compare_stalls);
}

void stalls_free(struct stalls *stalls)
{
    BUFFER_FOR_EACH(struct stall, stall, &stalls->each)
        stall_free(stall);
    buffer_free(&stalls->each);
    buffer_free(&stalls->roots);
}
