#include "reader/ring/rings.h"

#include "encode/checkpoint.h"
#include "support/diagnostic.h"
#include "support/heap.h"
#include "support/set.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum {
    SET_UP_SECONDS = 60,
    MAX_ANCESTORS = 64
};

// The one release whose rings do not name their maker, and where it keeps its process.
#define FIRST_RELEASE_LAYOUT UINT64_C(0x833541d19f563c28)
#define FIRST_RELEASE "the first release of cutrace 0.1.0, commit ed9a71c"
struct first_release_header {
    uint64_t magic, layout, run_id, start[3];
    int32_t pid, rank;
    uint64_t pid_namespace;
};

static bool read_checkpoint(struct ring *ring, int fd)
{
    static struct checkpoint saved;
    uint64_t generation = ring->header.generation, later = 0;
    if (!generation)
        return true;
    off_t offset = (off_t)(offsetof(struct pool, checkpoints) + generation % 2 * CHECKPOINT_ROOM);
    if (pread(fd, &saved, offsetof(struct checkpoint, drops), offset) <= 0 ||
        pread(fd, &later, sizeof later, offsetof(struct pool, header.generation)) <= 0)
        return false;
    snprintf(ring->trace, sizeof ring->trace, "%.*s", PATH_MAX - 1, saved.path);
    ring->trace_size = saved.file_size;
    ring->segment = saved.progress.segment;
    ring->oldest_segment = saved.oldest_segment;
    return later == generation;
}

static void set_damaged(struct ring *ring)
{
    ring->state = RING_FOREIGN;
    memset(&ring->header, 0, sizeof ring->header);
    ring->trace_size = 0;
    snprintf(ring->problem, sizeof ring->problem,
             "is damaged, or is no ring, and was left as it is: remove it");
}

static void set_foreign(struct ring *ring)
{
    struct ring_maker maker = ring->header.maker;
    uint64_t layout = ring->header.layout;
    struct first_release_header first;
    memcpy(&first, &ring->header, sizeof first);
    memset(&ring->header, 0, sizeof ring->header);
    char build[700] = "an early build, which did not name itself";
    if (maker.mark == RING_MAKER_MARK) {
        snprintf(build, sizeof build, "cutrace %.31s, from %.511s with build id %.71s",
                 maker.version, maker.library, maker.build_id[0] ? maker.build_id : "none");
        ring->header.pid = (int)maker.pid;
        ring->header.pid_namespace = maker.pid_namespace;
    } else if (layout == FIRST_RELEASE_LAYOUT) {
        snprintf(build, sizeof build, FIRST_RELEASE);
        ring->header.pid = first.pid;
        ring->header.pid_namespace = first.pid_namespace;
    }
    ring->state = RING_FOREIGN;
    snprintf(ring->problem, sizeof ring->problem,
             "was made by another build (%s; ring layout %016" PRIx64 ", not %016" PRIx64
             "), and was left as it is: use that build's cutrace to %s",
             build, layout, pool_layout(),
             ring->is_held ? "watch its process" : "recover its last calls");
}

// A bool that was written over is neither true nor false to the compiler.
static bool mend_flag(void *flag)
{
    return (*(uint8_t *)flag = *(uint8_t *)flag == 1);
}

// Recovery would start the trace afresh, over the one that the second checkpoint vouches for.
static bool has_lost_its_checkpoints(const struct ring *ring, int fd)
{
    uint64_t size = 0;
    off_t offset = offsetof(struct pool, checkpoints) + offsetof(struct checkpoint, file_size);
    return ring->state == RING_DEAD && !ring->trace_size &&
           pread(fd, &size, sizeof size, offset) > 0 && size;
}

// Only a file that is empty, or is beyond doubt this build's, may be called useless.
static bool classify(struct ring *ring, int fd, const struct stat *status)
{
    ring->is_held = flock(fd, LOCK_SH | LOCK_NB) != 0;
    struct ring_header *header = &ring->header;
    bool has_own_size = status->st_size == sizeof(struct pool);
    for (int attempt = 0; attempt < 100; attempt++) {
        if (pread(fd, header, sizeof *header, 0) < 0)
            return false;
        if (!header->magic && (ring->is_held || !status->st_size)) {
            // Its process may be between creating it and locking it.
            ring->state = RING_USELESS;
            return !ring->is_held && time(NULL) - status->st_mtime > SET_UP_SECONDS;
        }
        bool may_be_ring = header->magic == RING_MAGIC || !header->magic;
        if (may_be_ring && header->layout && header->layout != pool_layout()) {
            set_foreign(ring);
            return true;
        }
        if (!may_be_ring || !has_own_size ||
            (header->magic ? !header->layout : header->generation)) {
            // It may have been given its size since it was looked at.
            if (ring->is_held && !status->st_size)
                return false;
            set_damaged(ring);
            return true;
        }
        if (read_checkpoint(ring, fd))
            break;
    }
    header->host[sizeof header->host - 1] = header->path[PATH_MAX - 1] = '\0';
    header->settings.manifest[PATH_MAX - 1] = header->first_file[PATH_MAX - 1] = '\0';
    mend_flag(&header->schedule.starts_off);
    bool is_useless =
        !header->magic || mend_flag(&header->is_finished) || mend_flag(&header->is_partly_private);
    ring->state = is_useless ? RING_USELESS : (ring->is_held ? RING_LIVE : RING_DEAD);
    if (has_lost_its_checkpoints(ring, fd))
        set_damaged(ring);
    return !(is_useless && ring->is_held);
}

// A ring names a file to write, so nobody acts on another user's, not even root.
bool ring_read(struct ring *ring, const char *path)
{
    *ring = (struct ring){0};
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool is_ring = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                   status.st_uid == geteuid() && is_named_as_ring(basename(path)) &&
                   classify(ring, fd, &status);
    if (fd >= 0)
        close(fd);
    ring->path = is_ring ? must_format("%s", path) : NULL;
    return is_ring;
}

void ring_tell_problem(const struct ring *ring)
{
    static struct map told;
    if (ring->state != RING_FOREIGN)
        return;
    uint64_t key = hash_text(basename(ring->path), strlen(basename(ring->path))) | 1;
    if (map_get(&told, key))
        return;
    must_put(&told, key, 1);
    diagnostic("%s %s", ring->path, ring->problem);
}

const char *rings_folder(void)
{
    static struct settings settings;
    static bool is_read;
    char problem[SETTING_PROBLEM_MAX];
    if (!is_read)
        settings_set(&settings, setting_for_flag("rings"), "", getenv("CUTRACE_RINGS") ?: "",
                     problem);
    is_read = true;
    return settings.rings[0] == '/' ? settings.rings : DEFAULT_RINGS;
}

static int compare_starts(const void *a, const void *b)
{
    const struct ring_header *first = &((const struct ring *)a)->header,
                             *second = &((const struct ring *)b)->header;
    return (first->rank > second->rank) - (first->rank < second->rank)
               ?: (first->start.ns > second->start.ns) - (first->start.ns < second->start.ns);
}

void rings_list(struct buffer *rings)
{
    const char *folder = rings_folder();
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *path = must_format("%s/%s", folder, entry->d_name);
        static struct ring ring;
        if (text_ends_with(path, RING_EXTENSION) && ring_read(&ring, path))
            memcpy(must_push(rings, sizeof ring), &ring, sizeof ring);
        free(path);
    }
    if (listing)
        closedir(listing);
    if (rings->size)
        qsort(rings->data, BUFFER_COUNT(rings, struct ring), sizeof(struct ring), compare_starts);
}

void rings_list_live(struct buffer *rings)
{
    rings_list(rings);
    struct ring *kept = BUFFER_ITEMS(rings, struct ring);
    size_t count = 0;
    BUFFER_FOR_EACH(struct ring, ring, rings) {
        if (ring->is_held)
            ring_tell_problem(ring);
        if (ring->state == RING_LIVE)
            memmove(&kept[count++], ring, sizeof *ring);
        else
            free(ring->path);
    }
    rings->size = count * sizeof *kept;
}

void rings_free(struct buffer *rings)
{
    BUFFER_FOR_EACH(struct ring, ring, rings)
        free(ring->path);
    buffer_free(rings);
}

bool ring_of_run(struct ring *ring, uint64_t run_id, const char *trace)
{
    char *beside = must_format("%.*s.", (int)(basename(trace) - trace), trace);
    const char *folders[] = {rings_folder(), DEFAULT_RINGS, beside};
    bool is_found = false;
    for (size_t i = 0; i < COUNT_OF(folders) && !is_found; i++) {
        char *path =
            must_format("%s/" RING_PREFIX "%016" PRIx64 RING_EXTENSION, folders[i], run_id);
        is_found = ring_read(ring, path);
        free(path);
    }
    free(beside);
    if (is_found)
        ring_tell_problem(ring);
    return is_found;
}

bool is_pid(const char *word)
{
    size_t digits = strspn(word, "0123456789");
    return digits > 0 && digits < 10 && !word[digits];
}

// A process in a container has another pid there, which is last on this line.
static bool is_same_process(const struct ring *ring, long pid)
{
    char path[64], text[4096];
    struct stat space;
    snprintf(path, sizeof path, "/proc/%ld/ns/pid", pid);
    if (stat(path, &space) != 0 || space.st_ino != ring->header.pid_namespace)
        return false;
    snprintf(path, sizeof path, "/proc/%ld/status", pid);
    file_read_text(path, text, sizeof text);
    char *line = strstr(text, "NSpid:");
    if (line)
        line[strcspn(line, "\n")] = '\0';
    return line && strrchr(line, '\t') && strtol(strrchr(line, '\t'), NULL, 10) == ring->header.pid;
}

static bool descends_from(const struct ring *ring, long ancestor)
{
    long pid = ring->header.pid_namespace == own_pid_namespace() ? ring->header.pid : 0;
    for (int step = 0; step < MAX_ANCESTORS && pid > 0 && pid != ancestor; step++) {
        char path[64], text[1024];
        snprintf(path, sizeof path, "/proc/%ld/stat", pid);
        const char *end = file_read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
        pid = end && strlen(end) > 4 ? strtol(end + strlen(") S "), NULL, 10) : 0;
    }
    return pid == ancestor;
}

bool rings_of_process(struct buffer *rings, const char *word)
{
    long pid = strtol(word, NULL, 10);
    struct buffer all = {0};
    rings_list(&all);
    bool is_found = false, has_foreign = false;
    // As a last resort it is the pid that `cutrace top` shows, which is the container's own.
    for (int is_loose = 0; is_loose < 2 && !is_found; is_loose++) {
        BUFFER_FOR_EACH(struct ring, ring, &all) {
            if (!ring->is_held || pid <= 0 ||
                !(is_loose ? ring->header.pid == pid
                           : descends_from(ring, pid) || is_same_process(ring, pid)))
                continue;
            is_found = true;
            has_foreign |= ring->state == RING_FOREIGN;
            ring_tell_problem(ring);
            if (ring->state == RING_LIVE) {
                memcpy(must_push(rings, sizeof *ring), ring, sizeof *ring);
                ring->path = NULL;
            }
        }
    }
    // One that does not say whose it is may be the one.
    BUFFER_FOR_EACH(const struct ring, ring, &all)
        if (ring->is_held && !ring->header.pid)
            ring_tell_problem(ring);
    rings_free(&all);
    if (!is_found)
        diagnostic("process %s %s", word,
                   pid <= 0 || (kill((pid_t)pid, 0) != 0 && errno == ESRCH)
                       ? "does not exist"
                       : "has no ring that you can read: it must be yours, be traced, have called "
                         "CUDA, and use the same CUTRACE_RINGS as this command");
    return is_found && !has_foreign;
}
