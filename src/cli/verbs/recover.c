#include "cli/verbs/recover.h"

#include "base/settings/output_path.h"
#include "cli/cli.h"
#include "encode/output_file.h"
#include "reader/inputs.h"
#include "reader/ring/ring_stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static const char *trace_to_extend(const struct ring *ring, const char *trace)
{
    return ring->trace_size ? (trace ?: ring->trace) : NULL;
}

enum recovery recover_ring(const struct ring *ring, const char *trace)
{
    if (ring->state == RING_USELESS)
        unlink(ring->path);
    if (ring->state != RING_DEAD)
        return RECOVERY_NOT_NEEDED;
    trace = trace_to_extend(ring, trace);
    if (trace && !ring_continues(ring, trace))
        return RECOVERY_LACKS_TRACE;
    // The lock is on the trace, because one on the ring would make its process look alive.
    int lock = trace ? open(trace, O_RDONLY | O_CLOEXEC) : -1;
    if (lock >= 0)
        flock(lock, LOCK_EX);
    enum recovery result = RECOVERY_NOT_NEEDED;
    if (access(ring->path, F_OK) == 0)
        result = ring_finish_in_place(ring, trace) ? RECOVERY_DONE : RECOVERY_FAILED;
    if (result == RECOVERY_DONE)
        unlink(ring->path);
    if (lock >= 0)
        close(lock);
    return result;
}

struct job {
    const char *output;
    size_t rings_seen;
    bool has_failed;
};

static bool write_copy(const struct ring *ring, const char *trace, const char *output)
{
    bool has_trace = ring_continues(ring, trace);
    if (!inputs_copy_ring(ring, has_trace ? trace : NULL, output))
        return false;
    if (!has_trace && ring->trace_size)
        diagnostic("%s is missing or has changed, so %s has only the totals, the ledger and the "
                   "last calls",
                   trace, output);
    return true;
}

static void recover(struct job *job, const struct ring *ring, const char *trace)
{
    job->rings_seen += ring->state == RING_DEAD;
    if (ring->state == RING_FOREIGN) {
        ring_tell_problem(ring);
        job->has_failed = true;
    } else if (job->output && ring->state == RING_DEAD) {
        job->has_failed |= !write_copy(ring, trace ?: ring->trace, job->output);
        return;
    }
    enum recovery result = recover_ring(ring, trace);
    if (result == RECOVERY_DONE && (trace || ring->trace_size))
        diagnostic("recovered %s", trace ?: ring->trace);
    else if (result == RECOVERY_DONE)
        diagnostic("recovered a trace that was never begun, at %s", ring_first_path(&ring->header));
    if (result == RECOVERY_LACKS_TRACE)
        diagnostic("%s is missing or has changed: give its new path, or save what is left with "
                   "`cutrace recover %s -o FILE`",
                   trace ?: ring->trace, ring->path);
    job->has_failed |= result == RECOVERY_FAILED || result == RECOVERY_LACKS_TRACE;
}

static void recover_trace(struct job *job, const char *path, bool was_named)
{
    static struct ring ring;
    struct trace_identity identity = trace_identify(path);
    bool has_ring = identity.run_id && ring_of_run(&ring, identity.run_id, path);
    char newest[PATH_MAX];
    snprintf(newest, sizeof newest, "%s", path);
    // With no cap, a later segment took the place of a file that was truncated.
    if (has_ring && identity.segment != ring.segment &&
        !(ring.header.settings.max_size && segment_path(path, ring.segment, newest)))
        memcpy(newest, ring.trace, sizeof newest);
    if (has_ring && ring.state == RING_LIVE) {
        diagnostic("%s belongs to process %d, which still runs: use `cutrace snapshot`", path,
                   ring.header.pid);
        job->has_failed |= was_named;
    } else if (has_ring) {
        recover(job, &ring, newest);
    } else if (was_named) {
        job->has_failed |= !inputs_explain_state(path);
    }
    if (has_ring)
        free(ring.path);
}

// Whether `path` is `place` or lies in it. The end of `path` may not exist.
static bool is_at_or_in(const char *path, const char *place)
{
    struct stat wanted, status;
    char *part = must_format("%s", path);
    bool is_found = false;
    for (char *end = stat(place, &wanted) == 0 ? part + strlen(part) : NULL; end && !is_found;
         end = strrchr(part, '/')) {
        *end = '\0';
        is_found = stat(part, &status) == 0 && status.st_dev == wanted.st_dev &&
                   status.st_ino == wanted.st_ino;
    }
    free(part);
    return is_found;
}

// A disk that was full from the start holds nothing that names the ring.
static void recover_never_begun(struct job *job, const char *place)
{
    struct buffer rings = {0};
    rings_list(&rings);
    BUFFER_FOR_EACH(const struct ring, ring, &rings)
        if (ring->state == RING_DEAD && !ring->trace_size &&
            is_at_or_in(ring_first_path(&ring->header), place))
            recover(job, ring, NULL);
    rings_free(&rings);
}

static void recover_argument(struct job *job, char *argument)
{
    static struct ring ring;
    if (!text_ends_with(argument, RING_EXTENSION)) {
        size_t rings_before = job->rings_seen;
        recover_never_begun(job, argument);
        if (job->rings_seen > rings_before && (job->has_failed || !inputs_is_folder(argument)))
            return;
        struct buffer paths = {0};
        job->has_failed |= !inputs_list(&argument, 1, &paths);
        BUFFER_FOR_EACH(struct input, input, &paths)
            recover_trace(job, input->path, !inputs_is_folder(argument));
        inputs_free(&paths);
    } else if (!ring_read(&ring, argument) || ring.state == RING_LIVE) {
        diagnostic("%s is not the ring of a dead process of yours", argument);
        job->has_failed = true;
        free(ring.path);
    } else {
        recover(job, &ring, NULL);
        free(ring.path);
    }
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {
        {"output", required_argument, NULL, 'o'}, HELP_OPTION, {0}};
    struct job job = {0};
    while (cli_next_option(argc, argv, ":ho:", known) != -1)
        job.output = optarg;
    if (job.output && (argc - optind != 1 || inputs_is_folder(argv[optind])))
        cli_usage_error("with -o, give one trace or one ring");
    for (int i = optind; i < argc; i++)
        recover_argument(&job, argv[i]);
    struct buffer rings = {0};
    if (optind == argc)
        rings_list(&rings);
    BUFFER_FOR_EACH(const struct ring, ring, &rings)
        if (!ring->is_held)
            recover(&job, ring, NULL);
    rings_free(&rings);
    if (!job.rings_seen && !job.has_failed)
        diagnostic("nothing to recover%s", job.output ? ", so nothing was written" : "");
    return job.has_failed || (job.output && !job.rings_seen) ? EXIT_FAILED : EXIT_OK;
}

const struct verb recover_verb = {
    "recover",
    "finish the traces of processes that were killed",
    "usage: cutrace recover [-o FILE] [TRACE|FOLDER|RING...]\n"
    "\n"
    "Adds the calls that a dead process left in shared memory to its trace, and frees that "
    "memory.\n"
    "With no argument, it does so for all of your dead processes. It looks for their rings in\n"
    "CUTRACE_RINGS, or else in " DEFAULT_RINGS ".\n"
    "\n"
    "  -o, --output FILE   write a finished copy, and change nothing else\n"
    "\n"
    "Example:\n"
    "  cutrace recover traces/\n",
    run,
};
