// One walk over the summary serves for both writing and reading, so the two cannot drift apart. A
// number is a varint, a real is its bits as one, and a text is its length and its bytes.
#include "analysis/summary/digest.h"

#include <endian.h>
#include <zlib.h>

// Raise it when the walk changes.
#define DIGEST_VERSION 9

struct walk {
    struct buffer *out; // NULL when reading.
    struct bytes in;
    bool has_failed;
};

static void number(struct walk *walk, uint64_t *value)
{
    if (walk->out)
        proto_append_varint(walk->out, *value);
    else
        walk->has_failed |= !proto_take_varint(&walk->in, value);
}

#define NUMBERS(walk, ...) numbers(walk, (uint64_t *const[]){__VA_ARGS__, NULL})

static void numbers(struct walk *walk, uint64_t *const *each)
{
    for (; *each; each++)
        number(walk, *each);
}

static void number_below(struct walk *walk, uint64_t *value, uint64_t limit)
{
    number(walk, value);
    walk->has_failed |= *value >= limit;
    *value %= limit;
}

static void real(struct walk *walk, double *value)
{
    uint64_t bits;
    memcpy(&bits, value, sizeof bits);
    number(walk, &bits);
    memcpy(value, &bits, sizeof bits);
}

static struct bytes text_bytes(struct walk *walk, const char *text)
{
    uint64_t length = walk->out ? strlen(text) : 0;
    number(walk, &length);
    if (walk->out)
        buffer_append(walk->out, text, length);
    walk->has_failed |= !walk->out && length > walk->in.size;
    if (walk->out || walk->has_failed || !length)
        return (struct bytes){(const uint8_t *)"", 0};
    walk->in = (struct bytes){walk->in.data + length, walk->in.size - length};
    return (struct bytes){walk->in.data - length, length};
}

#define TEXT(walk, field) fixed_text(walk, field, sizeof(field))

static void fixed_text(struct walk *walk, char *text, size_t capacity)
{
    struct bytes read = text_bytes(walk, text);
    if (!walk->out)
        memcpy(text, read.data, min_u64(read.size, capacity - 1));
}

// What is read must be freed.
static char *owned_text(struct walk *walk, char *text)
{
    struct bytes read = text_bytes(walk, text);
    return walk->out ? text : must_have(strndup((const char *)read.data, read.size));
}

static void list(struct walk *walk, struct buffer *items, size_t size, uint64_t most,
                 void (*each)(struct walk *, void *))
{
    uint64_t count = items->size / size;
    number_below(walk, &count, most + 1);
    for (uint64_t i = 0; i < count && !walk->has_failed; i++)
        each(walk, walk->out ? items->data + i * size : must_push(items, size));
}

static void walk_total(struct walk *walk, struct total *row)
{
    NUMBERS(walk, &row->count, &row->errors, &row->expected, &row->folded, &row->dropped,
            &row->unrecorded, &row->captured, &row->unfinished, &row->bytes, &row->host_ns,
            &row->longest_ns, &row->is_collective, &row->timed, &row->measured_ns,
            &row->longest_device_ns, &row->unguessed, &row->untimed, &row->unbounded,
            &row->in_graphs, &row->operations, &row->directions, &row->steady_processes);
    real(walk, &row->host_squares);
    real(walk, &row->device_squares);
    real(walk, &row->device_ns);
    real(walk, &row->error_ns);
}

static void walk_bucket(struct walk *walk, void *item)
{
    struct map_entry *bucket = item;
    NUMBERS(walk, &bucket->key, &bucket->value);
}

static void walk_table(struct walk *walk, struct totals *table)
{
    uint64_t count = totals_count(table);
    NUMBERS(walk, &count, &table->shared_rows);
    for (uint64_t i = 0; i < count && !walk->has_failed; i++) {
        struct total row = walk->out ? *totals_at(table, i) : (struct total){0};
        row.name = owned_text(walk, row.name);
        row.detail = owned_text(walk, row.detail);
        walk_total(walk, &row);
        if (walk->out)
            continue;
        walk->has_failed |= !totals_restore_row(table, &row);
        free(row.name);
        free(row.detail);
    }
    struct buffer buckets = totals_buckets(table);
    list(walk, &buckets, sizeof(struct map_entry), UINT32_MAX, walk_bucket);
    BUFFER_FOR_EACH(const struct map_entry, bucket, &buckets)
        walk->has_failed |= !walk->out && !totals_add_bucket(table, *bucket);
    buffer_free(&buckets);
}

static void walk_frames(struct walk *walk, struct place_frame *frames, size_t count)
{
    for (struct place_frame *frame = frames; frame < frames + count; frame++) {
        TEXT(walk, frame->function);
        TEXT(walk, frame->file);
        number(walk, &frame->line);
    }
}

static void walk_sums(struct walk *walk, struct hotspot_sums *sums)
{
    NUMBERS(walk, &sums->count, &sums->ns, &sums->backward_ns, &sums->noise_ns, &sums->error_ns,
            &sums->unbounded, &sums->idle_ns);
}

static void walk_hotspots(struct walk *walk, struct hotspots *table)
{
    uint64_t count = BUFFER_COUNT(&table->rows, struct hotspot);
    NUMBERS(walk, &count, &table->total_ns);
    walk_sums(walk, &table->rest);
    for (uint64_t i = 0; i < count && !walk->has_failed; i++) {
        struct hotspot row =
            walk->out ? BUFFER_ITEMS(&table->rows, struct hotspot)[i] : (struct hotspot){0};
        row.name = owned_text(walk, row.name);
        NUMBERS(walk, &row.key, &row.shown_ns);
        number_below(walk, &row.doing, DOING_COUNT);
        number_below(walk, &row.obstacle, OBSTACLE_COUNT);
        walk_frames(walk, row.frames, PLACE_FRAMES);
        walk_sums(walk, &row.sums);
        if (walk->out)
            continue;
        hotspots_add_row(table, &row);
        free(row.name);
    }
}

static void walk_slow_range(struct walk *walk, void *item)
{
    struct slow_range *slow = item;
    TEXT(walk, slow->name);
    NUMBERS(walk, &slow->pid, &slow->at_ns, &slow->duration_ns, &slow->mean_ns, &slow->doing_ns);
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        number(walk, &slow->filled.ns[i]);
    number_below(walk, &slow->doing, DOING_COUNT);
    walk_frames(walk, slow->frames, PLACE_FRAMES);
}

static void walk_place(struct walk *walk, struct place *place)
{
    walk_frames(walk, place->frames, PLACE_FRAMES);
    walk_frames(walk, &place->before_gap, 1);
    number_below(walk, &place->state, SAMPLED_STATE_COUNT);
    number(walk, &place->is_backward);
    TEXT(walk, place->range);
    TEXT(walk, place->subject);
    NUMBERS(walk, &place->cost_ns, &place->count);
}

static void walk_finding(struct walk *walk, void *item)
{
    struct finding *finding = item;
    number_below(walk, &finding->rule, RULE_COUNT);
    number_below(walk, &finding->framework, FRAMEWORK_COUNT);
    number_below(walk, &finding->why_no_line, NO_LINE_REASONS);
    NUMBERS(walk, &finding->cost_ns, &finding->count, &finding->among_ns, &finding->processes,
            &finding->worst_ns, &finding->process);
    for (size_t i = 0; i < MOST_MOMENTS; i++)
        NUMBERS(walk, &finding->moments[i].at_ns, &finding->moments[i].duration_ns);
    TEXT(walk, finding->evidence);
    walk_place(walk, &finding->place);
    number_below(walk, &finding->lack_case, LACK_CASES);
    number(walk, &finding->has_resumed);
    TEXT(walk, finding->fault);
    walk_frames(walk, &finding->source, 1);
    number(walk, &finding->suspect_count);
    for (size_t i = 0; i < finding->suspect_count && i < MOST_SUSPECTS; i++) {
        struct suspect *suspect = &finding->suspects[i];
        TEXT(walk, suspect->name);
        walk_frames(walk, suspect->frames, PLACE_FRAMES);
        NUMBERS(walk, &suspect->completed, &suspect->is_in_graph);
        number_below(walk, &suspect->novelty, NOVELTY_COUNT);
    }
}

static void walk_usage(struct walk *walk, struct device_usage *usage)
{
    NUMBERS(walk, &usage->span_ns, &usage->unmeasured_ns, &usage->measured.busy_ns,
            &usage->estimated.busy_ns);
    for (size_t i = 0; i < CAUSE_COUNT; i++)
        NUMBERS(walk, &usage->measured.idle.ns[i], &usage->estimated.idle.ns[i]);
}

static void walk_device_time(struct walk *walk, void *item)
{
    struct device_time *time = item;
    NUMBERS(walk, &time->device, &time->busy_error_ns, &time->is_estimate);
    NUMBERS(walk, &time->stay.gpu, &time->stay.process, &time->stay.from_ns, &time->stay.to_ns,
            &time->stay.busy_ns);
    walk_usage(walk, &time->usage);
    number_below(walk, &time->place_count, GAP_PLACES + 1);
    for (size_t i = 0; i < time->place_count; i++)
        walk_place(walk, &time->places[i]);
}

static void walk_device(struct walk *walk, void *item)
{
    struct device_facts *device = item;
    TEXT(walk, device->name);
    TEXT(walk, device->compute_capability);
    TEXT(walk, device->pci_bus_id);
    NUMBERS(walk, &device->index, &device->memory_bytes, &device->multiprocessors);
}

static void walk_facts(struct walk *walk, struct process_facts *facts)
{
    facts->path = owned_text(walk, facts->path);
    TEXT(walk, facts->command);
    TEXT(walk, facts->host);
    TEXT(walk, facts->gpu_mode);
    TEXT(walk, facts->stacks_mode);
    TEXT(walk, facts->host_mode);
    TEXT(walk, facts->boot_id);
    TEXT(walk, facts->driver_path);
    TEXT(walk, facts->ending);
    TEXT(walk, facts->left_out);
    NUMBERS(walk, &facts->wall_ns, &facts->pid, (uint64_t *)&facts->rank, &facts->recorded_from_ns,
            &facts->format_version, &facts->cuda_version, &facts->start_ns, &facts->end_ns,
            &facts->is_complete, &facts->has_unknown_torch);
    list(walk, &facts->devices, sizeof(struct device_facts), MAX_DEVICES, walk_device);
}

static void walk_steps(struct walk *walk, struct step_summary *steps)
{
    NUMBERS(walk, &steps->count, &steps->launches, &steps->steady_count, &steps->median_ns,
            &steps->low_quartile_ns, &steps->high_quartile_ns, &steps->samples, &steps->is_range,
            &steps->ends_on_host);
    number_below(walk, &steps->why_none, NO_STEPS_REASONS);
    TEXT(walk, steps->marker);
    for (struct step *step = steps->slowest; step < steps->slowest + SLOW_STEPS; step++) {
        NUMBERS(walk, &step->number, &step->start_ns, &step->duration_ns);
        number_below(walk, &step->phase, PHASE_COUNT);
        number_below(walk, &step->cause, CAUSE_COUNT + 1);
    }
}

static void walk_number(struct walk *walk, void *item)
{
    number(walk, item);
}

// For a list of structures that hold nothing but numbers.
static void plain_list(struct walk *walk, struct buffer *items, size_t size)
{
    list(walk, items, sizeof(uint64_t), UINT32_MAX, walk_number);
    walk->has_failed |= items->size % size != 0;
    items->size -= items->size % size;
}

static void walk_user_frames(struct walk *walk, void *item)
{
    walk_frames(walk, ((struct user_frames *)item)->each, PLACE_FRAMES);
}

static void walk_line(struct walk *walk, void *item)
{
    struct rank_line *line = item;
    NUMBERS(walk, &line->key, &line->ns);
    walk_user_frames(walk, &line->frames);
}

static void walk_rank(struct walk *walk, struct rank *rank)
{
    NUMBERS(walk, (uint64_t *)&rank->number, &rank->pid, &rank->end_ns, &rank->wall_end_ns,
            &rank->steady_ns, &rank->fate, &rank->waiting, &rank->is_blocked, &rank->is_joining,
            &rank->has_aborted, &rank->has_faulted, &rank->runs_own_kernel, &rank->has_launched,
            &rank->nccl_kernels);
    TEXT(walk, rank->state);
    walk_user_frames(walk, &rank->where);
    plain_list(walk, &rank->memberships, sizeof(struct rank_membership));
    plain_list(walk, &rank->channels, sizeof(struct rank_channel));
    plain_list(walk, &rank->operations, sizeof(struct rank_operation));
    plain_list(walk, &rank->totals, sizeof(struct rank_totals));
    plain_list(walk, &rank->samples, sizeof(struct rank_sample));
    list(walk, &rank->places, sizeof(struct user_frames), MOST_RANK_PLACES, walk_user_frames);
    list(walk, &rank->lines, sizeof(struct rank_line), RANK_LINES, walk_line);
    walk->has_failed |= !rank_is_sound(rank);
}

static void walk_process(struct walk *walk, void *item)
{
    struct process_summary *process = item;
    struct process_figures *figures = &process->figures;
    walk_facts(walk, &process->facts);
    list(walk, &process->device_times, sizeof(struct device_time), MAX_DEVICES, walk_device_time);
    walk_rank(walk, &process->rank);
    walk_steps(walk, &figures->steps);
    for (struct phase_summary *phase = figures->phases; phase < figures->phases + PHASE_COUNT;
         phase++) {
        NUMBERS(walk, &phase->count, &phase->ns, &phase->longest_ns, &phase->longest_from_ns);
        walk_usage(walk, &phase->usage);
    }
    NUMBERS(walk, &figures->calls, &figures->launches, &figures->working_ns,
            &figures->collective_ns, &figures->peak_bytes);
}

static void walk_summary(struct walk *walk, struct summary *summary)
{
    struct grand_totals *grand = &summary->grand;
    walk_total(walk, &grand->all);
    NUMBERS(walk, &grand->unstored, &grand->dropped_events, &grand->peak_bytes,
            &grand->unfreed_bytes, &grand->kept_bytes, &grand->memory_errors,
            &grand->folded_changes, &grand->cost.working_ns, &grand->cost.is_partial);
    for (size_t kind = 0; kind < COST_KINDS; kind++)
        NUMBERS(walk, &grand->cost.ns[kind]);
    list(walk, &summary->processes, sizeof(struct process_summary), MAX_SUMMARY_PROCESSES,
         walk_process);
    list(walk, &summary->findings, sizeof(struct finding), MAX_FINDINGS, walk_finding);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        walk_table(walk, &summary->tables[i]);
    for (size_t i = 0; i < SUMMARY_GROUPINGS; i++)
        walk_hotspots(walk, &summary->hotspots[i]);
    list(walk, &summary->slow_ranges, sizeof(struct slow_range), MAX_SLOW_RANGES, walk_slow_range);
}

// Findings name their rules by number.
static uint64_t edition(void)
{
#define X(name) #name " "
    static const char facts[] = CUTRACE_VERSION " " RULES(X);
#undef X
    return crc32_z(DIGEST_VERSION, (const uint8_t *)facts, sizeof facts);
}

void digest_write(const struct summary *summary, struct buffer *out)
{
    buffer_append(out, DIGEST_MAGIC, strlen(DIGEST_MAGIC));
    proto_append_varint(out, edition());
    walk_summary(&(struct walk){.out = out}, (struct summary *)summary);
    uint32_t sum =
        htole32((uint32_t)crc32_z(0, must_have(out->failed ? NULL : out->data), out->size));
    buffer_append(out, &sum, sizeof sum);
}

const char *digest_read(struct summary *summary, struct bytes in)
{
    uint32_t sum = 0;
    size_t head = strlen(DIGEST_MAGIC);
    if (in.size >= head + sizeof sum)
        memcpy(&sum, in.data + in.size - sizeof sum, sizeof sum);
    if (in.size < head + sizeof sum || le32toh(sum) != crc32_z(0, in.data, in.size - sizeof sum))
        return "is a digest that was cut or damaged: make it again";
    struct walk walk = {.in = {in.data + head, in.size - head - sizeof sum}};
    uint64_t written_by = 0;
    number(&walk, &written_by);
    if (written_by != edition())
        return "is a digest from another build of cutrace: make it again";
    walk_summary(&walk, summary);
    if (!walk.has_failed && !walk.in.size)
        return NULL;
    summary_free(summary);
    return "is a digest that is malformed: make it again";
}
