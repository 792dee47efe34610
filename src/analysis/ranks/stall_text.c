// Stalls in words, for `hang` and for the report's finding.
#include "analysis/ranks/stalls.h"

#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>

static bool is_one(const struct buffer *processes)
{
    return processes->size == sizeof(size_t);
}

static void begin_with_ranks(const struct job *job, const struct buffer *processes,
                             struct buffer *text)
{
    size_t start = text->size;
    job_name_ranks(job, processes, false, text);
    must_have(text->data);
    text->data[start] = (uint8_t)toupper(text->data[start]);
}

static void describe_party(const struct job *job, const struct stall_party *party,
                           struct buffer *text)
{
    const struct rank_operation *operation = party->operation;
    begin_with_ranks(job, &party->processes, text);
    buffer_printf(text, " entered it");
    if (operation)
        buffer_printf(text, " as %s of %s%s", collective_name(operation->kind),
                      format_bytes(operation->bytes).text,
                      operation->is_in_graph ? ", in a graph that was captured" : "");
    place_frame_append(text, party->frames->each);
    buffer_printf(text, ". ");
}

void stall_describe(const struct job *job, const struct stall *stall, struct buffer *text)
{
    const struct communicator *communicator = stall->communicator;
    bool is_blameless = !stall->absent.size && !stall_is_mismatch(stall);
    buffer_printf(text, "Operation %s of the communicator of ", format_count(stall->sequence).text);
    job_name_members(job, communicator, text);
    buffer_printf(text, " %s %s%s. ",
                  is_blameless ? "is its oldest that is not known to have finished, after"
                               : "has been stuck for",
                  format_long_duration(stall->age_ns).text,
                  stall_is_mismatch(stall) ? ", and its ranks disagree on it" : "");
    BUFFER_FOR_EACH(const struct stall_party, party, &stall->parties)
        describe_party(job, party, text);
    if (stall->absent.size) {
        begin_with_ranks(job, &stall->absent, text);
        buffer_printf(text, " %s not run it. ", is_one(&stall->absent) ? "has" : "have");
    } else if (is_blameless) {
        buffer_printf(text, "%s. ",
                      communicator->size > communicator->ranks_seen ||
                              communicator_member_count(communicator) == 1
                          ? "It may wait for a member whose trace is not here"
                          : "Nobody is missing, so look at the network, or at earlier work");
    }
    text->data[--text->size] = '\0';
}

static void describe_root(const struct rank *rank, struct buffer *text)
{
    if (rank->has_faulted)
        buffer_printf(text, "had a device fault");
    else if (rank->runs_own_kernel)
        buffer_printf(text, "is running a kernel that does not end");
    else if (rank->fate == FATE_EXITED && !rank->where.each->function[0])
        buffer_printf(text, "has exited");
    else if (rank->waiting == WAITS_IN_CALL)
        buffer_printf(text, "is %.200s", rank->state);
    else if (rank->waiting || rank->fate == FATE_RUNNING || rank->fate == FATE_EXITED)
        buffer_printf(text, "is outside CUDA");
    else
        buffer_printf(text, rank->fate == FATE_KILLED ? "was killed, or crashed"
                                                      : "has a trace that stops, as after a kill");
    if (rank->waiting != WAITS_IN_CALL)
        place_frame_append(text, rank->where.each);
}

void stalls_describe_roots(const struct job *job, const struct stalls *stalls, struct buffer *text)
{
    if (!stalls->roots.size)
        return;
    const struct stall *first = BUFFER_ITEMS(&stalls->each, struct stall);
    const size_t *root = BUFFER_ITEMS(&stalls->roots, size_t);
    if (stalls->is_circle) {
        begin_with_ranks(job, &stalls->roots, text);
        buffer_printf(text, " wait for each other, in different operations.");
        return;
    }
    buffer_printf(text, "The job waits for ");
    job_name_ranks(job, &stalls->roots, false, text);
    if (stall_is_mismatch(first)) {
        buffer_printf(text, ", which did not enter the same operation as the rest.");
        return;
    }
    buffer_printf(text, is_one(&stalls->roots) ? ", which " : ". The first of them ");
    describe_root(job_rank(job, *root), text);
    buffer_printf(text, ".");
}
