#include "analysis/ranks/traffic.h"

#include "reader/totals.h"

#include <math.h>

// One operation, over the members that timed it.
struct meeting {
    const struct rank_sample *first;
    size_t members;
    uint64_t least_ns, weight;
    double sum_ns;
    bool is_mixed;
};

struct sums {
    double operations, waiting_ns, transfer_ns, exposed_ns, bytes;
};

static uint64_t key_of(const struct member *member, const struct rank_sample *sample)
{
    uint64_t sender = sample->channel.peer, receiver = member->own_rank;
    if (sample->kind == COLLECTIVE_SEND)
        receiver = sender, sender = member->own_rank;
    return hash_integer(sample->sequence) +
           (sample->channel.kind ? hash_integer(~(sender << 32 ^ receiver)) : 0);
}

static bool is_of(const struct member *member, const struct rank_sample *sample)
{
    return sample->channel.communicator == member->membership->communicator &&
           member->membership->local_ranks == 1 &&
           (!sample->channel.kind || member->own_rank != NO_MEMBER);
}

static void meet(struct meeting *meeting, const struct rank_sample *sample)
{
    const struct rank_sample *first = meeting->first = meeting->first ?: sample;
    meeting->least_ns = meeting->members++ ? min_u64(meeting->least_ns, sample->ns) : sample->ns;
    meeting->weight = max_u64(meeting->weight, sample->weight);
    meeting->sum_ns += (double)sample->ns;
    meeting->is_mixed |= first->count != sample->count || first->bytes != sample->bytes ||
                         (!sample->channel.kind && first->kind != sample->kind);
}

// A pipeline's stages wait for each other by design, so a send makes nobody a straggler.
static void add_lateness(struct lateness *lateness, const struct meeting *meeting,
                         const struct rank_sample *sample)
{
    double own_ns = (double)sample->ns, weight = (double)meeting->weight;
    double late_ns = (meeting->sum_ns - own_ns) / (double)(meeting->members - 1) - own_ns;
    lateness->waited_ns += weight * (own_ns - (double)meeting->least_ns);
    if (late_ns <= 0 || sample->channel.kind)
        return;
    lateness->caused_ns += weight * late_ns;
    lateness->worst_ns = fmax(lateness->worst_ns, weight * late_ns);
}

// What each link has to carry, for a byte of NCCL's count. These are the factors of nccl-tests.
static double bus_factor(enum collective_kind kind, double ranks)
{
    if (kind == COLLECTIVE_ALL_REDUCE)
        return 2 * (ranks - 1) / ranks;
    bool is_from_each =
        collective_involves_all(kind) || kind == COLLECTIVE_GATHER || kind == COLLECTIVE_SCATTER;
    return is_from_each ? ranks - 1 : 1;
}

static void add_counts(const struct member *member, struct traffic *out, uint64_t *launched)
{
    uint64_t local = max_u64(member->membership->local_ranks, 1);
    BUFFER_FOR_EACH(const struct rank_totals, totals, &member->rank->totals) {
        struct traffic *row = &out[totals->kind];
        if (totals->communicator != member->membership->communicator)
            continue;
        if (collective_has_peer(totals->kind)) {
            row->count += totals->count;
            row->bytes += totals->bytes;
            row->in_graphs += totals->in_graphs;
            launched[totals->kind] += totals->launched;
        } else if (totals->count / local > row->count) {
            *row = (struct traffic){
                .count = totals->count / local, totals->bytes / local, totals->in_graphs / local};
            launched[totals->kind] = totals->launched / local;
        }
    }
}

static void add_sample(struct sums *sums, const struct meeting *meeting,
                       const struct rank_sample *sample)
{
    double weight = (double)meeting->weight;
    sums->operations += weight * (double)sample->count;
    sums->bytes += weight * (double)sample->bytes;
    sums->transfer_ns += weight * (double)meeting->least_ns;
    sums->waiting_ns += weight * (double)(sample->ns - meeting->least_ns);
    sums->exposed_ns += weight * (double)sample->exposed_ns;
}

void traffic_of(const struct communicator *communicator, struct traffic out[COLLECTIVE_KIND_COUNT],
                struct lateness *lateness)
{
    struct buffer meetings = {0};
    struct map positions = {0};
    struct sums sums[COLLECTIVE_KIND_COUNT] = {0};
    uint64_t launched[COLLECTIVE_KIND_COUNT] = {0};
    size_t members = communicator_member_count(communicator);
    memset(out, 0, COLLECTIVE_KIND_COUNT * sizeof *out);
    BUFFER_FOR_EACH(const struct member, member, &communicator->members) {
        add_counts(member, out, launched);
        BUFFER_FOR_EACH(const struct rank_sample, sample, &member->rank->samples)
            if (is_of(member, sample))
                meet(
                    must_row(&meetings, &positions, key_of(member, sample), sizeof(struct meeting)),
                    sample);
    }
    BUFFER_FOR_EACH(const struct member, member, &communicator->members) {
        BUFFER_FOR_EACH(const struct rank_sample, sample, &member->rank->samples) {
            if (!is_of(member, sample))
                continue;
            const struct meeting *meeting =
                must_row(&meetings, &positions, key_of(member, sample), sizeof *meeting);
            if (meeting->is_mixed ||
                meeting->members != (sample->channel.kind ? 2 : max_u64(members, 2)))
                continue;
            add_sample(&sums[sample->kind], meeting, sample);
            out[sample->kind].timed +=
                sample->channel.kind || meeting->first == sample ? sample->count : 0;
            if (lateness && sample->is_steady)
                add_lateness(&lateness[member->process], meeting, sample);
        }
    }
    double ranks = (double)max_u64(communicator->size, communicator->ranks_seen);
    for (enum collective_kind kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++) {
        double scale = (double)launched[kind] / fmax(sums[kind].operations, 1);
        out[kind].waiting_ns = totals_whole(scale * sums[kind].waiting_ns);
        out[kind].transfer_ns = totals_whole(scale * sums[kind].transfer_ns);
        out[kind].exposed_ns = totals_whole(scale * sums[kind].exposed_ns);
        out[kind].bus_bytes_per_second =
            1e9 * bus_factor(kind, ranks) * sums[kind].bytes / fmax(sums[kind].transfer_ns, 1);
    }
    buffer_free(&meetings);
    map_free(&positions);
}
