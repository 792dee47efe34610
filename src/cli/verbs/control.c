// The verbs that steer a running process: start, stop and snapshot. Its ring file is the only way
// in, and only its own user can open that.
#include "base/settings/output_path.h"
#include "cli/cli.h"
#include "pool/pool.h"
#include "reader/inputs.h"
#include "reader/ring/ring_stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define ANSWER_PATIENCE_NS (3 * NS_PER_SECOND)
#define SCHEDULE_OFFSET(field) offsetof(struct pool, header.schedule.field)

// False if some process has no ring.
static bool choose_rings(struct buffer *rings, bool takes_all, int argc, char **argv)
{
    if (takes_all == (optind < argc))
        cli_usage_error("give process ids, or --all");
    bool is_found = true;
    for (int i = optind; i < argc; i++)
        if (!is_pid(argv[i]))
            cli_usage_error("%s is not a process id: `cutrace top` lists them", argv[i]);
    for (int i = optind; i < argc; i++)
        is_found &= rings_of_process(rings, argv[i]);
    if (!takes_all)
        return is_found;
    rings_list_live(rings);
    if (!rings->size)
        diagnostic("none of your processes is traced, with rings in %s", rings_folder());
    return rings->size > 0;
}

static uint32_t read_word(int fd, off_t offset)
{
    uint32_t word = 0;
    return pread(fd, &word, sizeof word, offset) == sizeof word ? word : 0;
}

static bool send_request(const struct ring *ring, bool wants_on, uint64_t duration_ns)
{
    int fd = open(ring->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    struct schedule_request request = {clock_now_ns(), duration_ns, wants_on,
                                       read_word(fd, SCHEDULE_OFFSET(request.number)) + 1};
    bool is_sent =
        pwrite(fd, &request, offsetof(struct schedule_request, number), SCHEDULE_OFFSET(request)) >
            0 &&
        pwrite(fd, &request.number, sizeof request.number, SCHEDULE_OFFSET(request.number)) > 0;
    if (fd >= 0)
        close(fd);
    return is_sent;
}

static bool wait_for_answer(const struct ring *ring, uint64_t deadline_ns)
{
    int fd = open(ring->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    bool is_answered;
    while (!(is_answered = read_word(fd, SCHEDULE_OFFSET(answered)) ==
                           read_word(fd, SCHEDULE_OFFSET(request.number))) &&
           clock_now_ns() < deadline_ns)
        usleep(2000);
    if (fd >= 0)
        close(fd);
    return is_answered;
}

static int steer(int argc, char **argv, bool wants_on)
{
    static const struct option known[] = {{"duration", required_argument, NULL, 'd'},
                                          {"all", no_argument, NULL, 'a'},
                                          HELP_OPTION,
                                          {0}};
    bool takes_all = false;
    uint64_t duration_ns = 0;
    for (int option; (option = cli_next_option(argc, argv, ":h", known + !wants_on)) != -1;) {
        if (option == 'a')
            takes_all = true;
        else if (!(duration_ns = cli_duration("--duration", optarg)))
            cli_usage_error("--duration cannot be zero");
    }
    struct buffer rings = {0};
    bool is_good = choose_rings(&rings, takes_all, argc, argv);
    BUFFER_FOR_EACH(struct ring, ring, &rings)
        if (!send_request(ring, wants_on, duration_ns))
            ring->state = RING_DEAD;
    uint64_t deadline_ns = clock_now_ns() + ANSWER_PATIENCE_NS;
    BUFFER_FOR_EACH(const struct ring, ring, &rings) {
        const char *what = wants_on ? "started" : "stopped";
        is_good &= ring->state == RING_LIVE;
        if (ring->state != RING_LIVE)
            diagnostic("process %d has ended", ring->header.pid);
        else if (wait_for_answer(ring, deadline_ns))
            diagnostic("process %d has %s recording", ring->header.pid, what);
        else
            diagnostic(
                "process %d has not answered, perhaps because it is suspended; when it does, "
                "it will have %s recording as of now",
                ring->header.pid, what);
    }
    rings_free(&rings);
    return is_good ? EXIT_OK : EXIT_FAILED;
}

static int start(int argc, char **argv)
{
    return steer(argc, argv, true);
}

static int stop(int argc, char **argv)
{
    return steer(argc, argv, false);
}

static char *snapshot_path(const struct ring *ring, const char *output, bool is_folder)
{
    if (output && !is_folder)
        return must_format("%s%s", output,
                           text_ends_with(output, TRACE_EXTENSION) ? "" : TRACE_EXTENSION);
    for (int number = 1;; number++) {
        char *path = must_format("%s%ssnapshot-%s-%d-%d" TRACE_EXTENSION, output ?: "",
                                 output && !text_ends_with(output, "/") ? "/" : "",
                                 basename(ring->header.host), ring->header.pid, number);
        if (access(path, F_OK) != 0)
            return path;
        free(path);
    }
}

static int snapshot(int argc, char **argv)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"all", no_argument, NULL, 'a'},
                                          HELP_OPTION,
                                          {0}};
    bool takes_all = false;
    const char *output = NULL;
    for (int option; (option = cli_next_option(argc, argv, ":ho:", known)) != -1;) {
        takes_all |= option == 'a';
        output = option == 'o' ? optarg : output;
    }
    struct buffer rings = {0};
    bool is_good = choose_rings(&rings, takes_all, argc, argv);
    bool is_folder = output && (text_ends_with(output, "/") || inputs_is_folder(output));
    if (output && !is_folder && BUFFER_COUNT(&rings, struct ring) > 1)
        cli_usage_error("several processes need a folder: end -o with a slash");
    BUFFER_FOR_EACH(const struct ring, ring, &rings) {
        char *path = snapshot_path(ring, output, is_folder);
        file_make_parents(path);
        is_good &= inputs_copy_ring(ring, ring->trace, path);
        free(path);
    }
    rings_free(&rings);
    return is_good ? EXIT_OK : EXIT_FAILED;
}

#define PID_HELP                                                                                   \
    "A PID stands for its descendants too, so that of a launcher means all of its ranks.\n"        \
    "\n"                                                                                           \
    "  --all               every traced process of yours on this machine\n"

const struct verb start_verb = {
    "start",
    "start recording in a running process",
    "usage: cutrace start [OPTIONS] PID...\n"
    "\n"
    "Starts recording calls and device work in a process that is already traced.\n" PID_HELP
    "  --duration TIME     stop again after this long (CUTRACE_DURATION)\n"
    "\n"
    "Example:\n"
    "  cutrace start --duration 10s 4242\n",
    start,
};

const struct verb stop_verb = {
    "stop",
    "stop recording in a running process",
    "usage: cutrace stop [OPTIONS] PID...\n"
    "\n"
    "Stops recording. The ledger and the counts of calls go on.\n" PID_HELP "\n"
    "Example:\n"
    "  cutrace stop --all\n",
    stop,
};

const struct verb snapshot_verb = {
    "snapshot",
    "save a running process's trace as it is now",
    "usage: cutrace snapshot [OPTIONS] PID...\n"
    "\n"
    "Writes all that a process's trace holds so far as one file. The process runs on.\n" PID_HELP
    "  -o, --output PATH   a file, or a folder (snapshot-HOST-PID-N.pftrace, here)\n"
    "\n"
    "Example:\n"
    "  cutrace snapshot -o now.pftrace 4242\n",
    snapshot,
};
