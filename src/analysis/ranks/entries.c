#include "analysis/ranks/entries.h"

#include "reader/decode.h"

enum {
    // A host can be about this many launches ahead of its device.
    KEPT_COLLECTIVES = 1024,
    KEPT_FOR_PEER = 64,
    // One rank may get through an operation that the others are stuck in.
    KEPT_FINISHED = 32,
    MOST_UNLAUNCHED = 1 << 20,
    MOST_ROWS = 1 << 16
};

struct entry {
    struct rank_operation operation;
    uint32_t series, stack, sighting;
    bool joins_group;
    // Of its launch, if it has one.
    uint32_t stream;
    uint64_t stream_serial, queued;
};

struct series {
    struct rank_totals totals; // Of the entries that were read.
    uint32_t channel;
    uint64_t noted_count, noted_bytes;
    struct entry noted; // The last, as the totals' note gives it.
};

struct channel {
    struct channel_key key;
    struct buffer recent;
};

struct nccl_thread {
    struct buffer unlaunched;
    size_t taken;
    struct buffer group; // The last that was launched. It may have further launches.
    bool was_launched;
};

struct arguments {
    uint64_t tid, communicator, sequence, bytes, peer, count, joins_group, is_in_graph, stack;
    uint64_t total_count, total_bytes, time_ns, local_ranks, parent, key, size, rank, kind;
};

static uint64_t kind_named(const char *name)
{
    uint64_t kind = 0;
    while (kind < COLLECTIVE_KIND_COUNT && strcmp(name, collective_name(kind)) != 0)
        kind++;
    return kind;
}

static struct arguments arguments_of(struct item item)
{
    static const char *const keys[] = {
        KEY_THREAD,      KEY_COMMUNICATOR, KEY_SEQUENCE,    KEY_BYTES,    KEY_PEER,
        KEY_COUNT,       KEY_JOINS_GROUP,  KEY_IN_GRAPH,    KEY_STACK_ID, KEY_TOTAL_COUNT,
        KEY_TOTAL_BYTES, KEY_TIME,         KEY_LOCAL_RANKS, KEY_PARENT,   KEY_SPLIT_KEY,
        KEY_SIZE,        KEY_RANK};
    struct arguments said = {.count = 1, .time_ns = item.start_ns, .kind = kind_named(item.name)};
    for (struct trace_arg arg; item_next_arg(&item, &arg);) {
        if (arg.known == IS_CALL && arg.type == ARG_LABEL)
            said.kind = kind_named(arg.text);
        for (size_t i = 0; i < COUNT_OF(keys); i++) {
            if (strcmp(arg.key, keys[i]) == 0) {
                memcpy((char *)&said + i * sizeof arg.value, &arg.value, sizeof arg.value);
                break;
            }
        }
    }
    return said;
}

static struct rank_membership *membership_for(struct entries *entries, uint64_t communicator)
{
    struct rank_membership *row =
        must_row(&entries->memberships, &entries->membership_positions, communicator, sizeof *row);
    row->communicator = communicator;
    row->local_ranks = row->local_ranks ?: 1;
    return row;
}

static struct series *series_at(const struct entries *entries, size_t position)
{
    return &BUFFER_ITEMS(&entries->series, struct series)[position];
}

static struct series *series_for(struct entries *entries, const struct arguments *said)
{
    uint64_t key = channel_hash((struct channel_key){said->communicator, said->kind, said->peer});
    bool is_new = !map_get(&entries->series_positions, key);
    struct series *series =
        must_row(&entries->series, &entries->series_positions, key, sizeof *series);
    if (is_new) {
        struct channel_key of = channel_of(said->communicator, said->kind, said->peer);
        struct channel *channel = must_row(&entries->channels, &entries->channel_positions,
                                           channel_hash(of), sizeof *channel);
        channel->key = of;
        *series = (struct series){
            {.communicator = said->communicator, said->kind},
            .channel = (uint32_t)(channel - BUFFER_ITEMS(&entries->channels, struct channel))};
        membership_for(entries, said->communicator);
    }
    return series;
}

static struct channel *channel_for(const struct entries *entries, const struct entry *entry)
{
    return &BUFFER_ITEMS(&entries->channels,
                         struct channel)[series_at(entries, entry->series)->channel];
}

static uint64_t key_of_size(const struct entry *entry)
{
    return hash_integer(entry->operation.bytes) + entry->series;
}

static void remember(struct entries *entries, const struct entry *entry)
{
    struct channel *channel = channel_for(entries, entry);
    size_t kept = (channel->key.kind ? KEPT_FOR_PEER : KEPT_COLLECTIVES) * sizeof *entry;
    if (channel->recent.size >= 2 * kept)
        buffer_consume(&channel->recent, kept);
    *MUST_PUSH(&channel->recent, struct entry) = *entry;
    if (entry->stack && entries->stacks.count < MOST_ROWS)
        must_put(&entries->stacks, key_of_size(entry), entry->stack);
}

static void close_group(struct entries *entries, struct nccl_thread *thread)
{
    BUFFER_FOR_EACH(const struct entry, entry, &thread->group)
        remember(entries, entry);
    thread->group.size = thread->was_launched = 0;
}

// A kernel's time is that of its operations only if it runs them all, and they are of one series.
static void take_timing(struct entries *entries, const struct nccl_thread *thread,
                        const struct activity *launch)
{
    const struct entry *leader = BUFFER_ITEMS(&thread->group, struct entry);
    struct rank_sample sample = {channel_for(entries, leader)->key, leader->operation.sequence,
                                 .kind = leader->operation.kind};
    bool is_sample = launch->timing && !leader->joins_group;
    BUFFER_FOR_EACH(const struct entry, entry, &thread->group) {
        is_sample &= entry->series == leader->series;
        sample.count += entry->operation.count;
        sample.bytes += entry->operation.count * entry->operation.bytes;
    }
    if (thread->was_launched)
        timed_collectives_withdraw(&entries->timed, &sample);
    else if (is_sample)
        timed_collectives_add(&entries->timed, sample, launch);
}

static const struct entry *next_unlaunched(const struct nccl_thread *thread)
{
    return thread->taken < BUFFER_COUNT(&thread->unlaunched, struct entry)
               ? &BUFFER_ITEMS(&thread->unlaunched, struct entry)[thread->taken]
               : NULL;
}

// The last group of those until then stays open.
static void advance(struct entries *entries, struct nccl_thread *thread, uint64_t until_ns)
{
    for (const struct entry *next;
         (next = next_unlaunched(thread)) && next->operation.time_ns <= until_ns; thread->taken++) {
        if (!next->joins_group || thread->was_launched ||
            thread->group.size >= MOST_ROWS * sizeof *next)
            close_group(entries, thread);
        *MUST_PUSH(&thread->group, struct entry) = *next;
    }
    if (thread->taken > BUFFER_COUNT(&thread->unlaunched, struct entry) / 2) {
        buffer_consume(&thread->unlaunched, thread->taken * sizeof(struct entry));
        thread->taken = 0;
    }
}

static void take_operation(struct entries *entries, const struct arguments *said, bool is_noted)
{
    struct series *series = series_for(entries, said);
    struct entry entry = {{said->sequence, max_u64(min_u64(said->count, said->sequence), 1),
                           said->kind, said->bytes, .is_in_graph = said->is_in_graph,
                           said->time_ns},
                          (uint32_t)(series - series_at(entries, 0)),
                          (uint32_t)said->stack,
                          .joins_group = said->joins_group};
    if (is_noted) {
        series->noted = entry;
        series->noted_count = said->total_count;
        series->noted_bytes = said->total_bytes;
        return;
    }
    series->totals.count += said->count;
    series->totals.bytes += said->count * said->bytes;
    *(said->is_in_graph ? &series->totals.in_graphs : &series->totals.launched) += said->count;
    struct nccl_thread *thread = must_row(&entries->threads, &entries->thread_positions,
                                          (uint32_t)said->tid, sizeof *thread);
    // A communicator that does not block launches from a thread of its own.
    if (thread->unlaunched.size >= 2 * sizeof entry * MOST_UNLAUNCHED)
        advance(entries, thread, UINT64_MAX);
    *MUST_PUSH(&thread->unlaunched, struct entry) = entry;
}

bool entries_take_item(struct entries *entries, const struct item *item)
{
    bool is_note = item->kind == ITEM_NOTE;
    if (item->kind == ITEM_RANGE_BEGINS && strcmp(item->name, "ncclCommAbort") == 0) {
        entries->aborted_ns = max_u64(entries->aborted_ns, item->start_ns);
    } else if (is_note && strcmp(item->name, NOTE_COMMUNICATOR) == 0) {
        struct arguments said = arguments_of(*item);
        *membership_for(entries, said.communicator) = (struct rank_membership){
            said.communicator, said.parent, said.size, said.rank, said.key, said.local_ranks ?: 1};
    } else if (item->kind == ITEM_COLLECTIVE ||
               (is_note && strcmp(item->name, NOTE_COLLECTIVES) == 0)) {
        struct arguments said = arguments_of(*item);
        if (said.kind < COLLECTIVE_KIND_COUNT && said.sequence)
            take_operation(entries, &said, is_note);
    }
    return entries->series_positions.count + entries->membership_positions.count +
               entries->thread_positions.count <=
           MOST_ROWS;
}

void entries_take_call(struct entries *entries, const struct activity *call)
{
    const struct event *event = call->event;
    if (LIKELY(!entries->threads.size) || !call->stream || !event_has_effect(event, WORK_EFFECTS))
        return;
    uint64_t position = map_get(&entries->thread_positions, (uint32_t)event->tid);
    bool is_graph = event->effect == API_ENQUEUES_GRAPH;
    if (!(call->flags & IS_COLLECTIVE))
        timed_collectives_take_other_work(&entries->timed, call);
    if (!position || !(is_graph || (call->flags & IS_COLLECTIVE)))
        return;
    struct nccl_thread *thread = &BUFFER_ITEMS(&entries->threads, struct nccl_thread)[position - 1];
    const struct entry *next = next_unlaunched(thread);
    if (is_graph && (!next || next->operation.time_ns > event->end_ns))
        return;
    advance(entries, thread, event->end_ns);
    const struct entry *leader = BUFFER_ITEMS(&thread->group, struct entry);
    if (!thread->group.size || leader->operation.is_in_graph != is_graph)
        return;
    if (!is_graph)
        take_timing(entries, thread, call);
    thread->was_launched = true;
    BUFFER_FOR_EACH(struct entry, entry, &thread->group) {
        entry->stack = entry->stack ?: event->stack;
        entry->sighting = call->sighting;
        entry->stream = call->stream->position;
        entry->stream_serial = call->stream->serial;
        entry->queued = call->stream->queued;
    }
}

static bool has_finished(const struct entry *entry, const struct queues *queues)
{
    if (!entry->stream_serial) {
        for (size_t i = 0; i < MAX_DEVICES; i++)
            if (queues->devices[i].finished_until_ns > entry->operation.time_ns)
                return true;
        return false;
    }
    const struct stream *stream = queues_at(queues, entry->stream);
    return stream->serial != entry->stream_serial || stream->finished >= entry->queued;
}

static uint64_t place_for(const struct entries *entries, const struct model *model,
                          const struct entry *entry, struct rank *rank, struct map *positions)
{
    uint64_t stack = entry->stack ?: sites_likeliest_stack(&model->sites, entry->sighting);
    stack = stack ?: map_get(&entries->stacks, key_of_size(entry));
    if (stack && !map_get(positions, stack) && positions->count < MOST_RANK_PLACES) {
        struct user_frames *frames = must_row(&rank->places, positions, stack, sizeof *frames);
        place_frames_set(frames->each, stacks_resolve(model->stacks, stack));
    }
    return map_get(positions, stack);
}

static int compare_entries(const void *a, const void *b)
{
    const struct entry *first = a, *second = b;
    return compare_u64(first->operation.sequence, second->operation.sequence);
}

static void finish_channel(const struct entries *entries, const struct model *model,
                           struct channel *channel, struct rank *rank, struct map *places)
{
    BUFFER_SORT(&channel->recent, struct entry, compare_entries);
    const struct entry *all = BUFFER_ITEMS(&channel->recent, struct entry);
    size_t count = BUFFER_COUNT(&channel->recent, struct entry), done = count;
    while (done && !has_finished(&all[done - 1], &model->queues))
        done--;
    size_t first = done - min_u64(done, KEPT_FINISHED);
    if (count)
        *MUST_PUSH(&rank->channels, struct rank_channel) = (struct rank_channel){
            channel->key, all[count - 1].operation.sequence,
            done ? all[done - 1].operation.sequence
                 : all->operation.sequence - all->operation.count,
            BUFFER_COUNT(&rank->operations, struct rank_operation), count - first};
    for (size_t i = first; i < count; i++) {
        struct rank_operation operation = all[i].operation;
        operation.place = place_for(entries, model, &all[i], rank, places);
        *MUST_PUSH(&rank->operations, struct rank_operation) = operation;
    }
    buffer_free(&channel->recent);
}

static void finish_series(struct entries *entries, const struct series *series, struct rank *rank,
                          struct map *positions)
{
    const struct channel *channel =
        &BUFFER_ITEMS(&entries->channels, struct channel)[series->channel];
    bool is_news = series->noted.operation.sequence;
    BUFFER_FOR_EACH(const struct entry, known, &channel->recent)
        is_news &= known->operation.sequence < series->noted.operation.sequence;
    if (is_news)
        remember(entries, &series->noted);
    const struct rank_totals *read = &series->totals;
    struct rank_totals *sum = must_row(&rank->totals, positions,
                                       hash_integer(read->communicator) + read->kind, sizeof *sum);
    *sum = (struct rank_totals){read->communicator,
                                read->kind,
                                sum->count + max_u64(read->count, series->noted_count),
                                sum->bytes + max_u64(read->bytes, series->noted_bytes),
                                sum->launched + read->launched,
                                sum->in_graphs + read->in_graphs};
}

void entries_finish(struct entries *entries, const struct model *model, struct rank *rank)
{
    struct map totals = {0}, places = {0};
    BUFFER_FOR_EACH(struct nccl_thread, thread, &entries->threads) {
        advance(entries, thread, UINT64_MAX);
        close_group(entries, thread);
        buffer_free(&thread->unlaunched);
        buffer_free(&thread->group);
    }
    BUFFER_FOR_EACH(const struct series, series, &entries->series)
        finish_series(entries, series, rank, &totals);
    BUFFER_FOR_EACH(struct channel, channel, &entries->channels)
        finish_channel(entries, model, channel, rank, &places);
    rank->memberships = entries->memberships;
    rank->samples = timed_collectives_finish(&entries->timed, &model->phases);
    struct buffer *lists[] = {&entries->series, &entries->channels, &entries->threads};
    struct map *maps[] = {&entries->membership_positions,
                          &entries->series_positions,
                          &entries->channel_positions,
                          &entries->thread_positions,
                          &entries->stacks,
                          &totals,
                          &places};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_free(lists[i]);
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    *entries = (struct entries){0};
}
