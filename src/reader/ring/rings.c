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

static bool classify(struct ring *ring, int fd, const struct stat *status)
{
    bool is_live = flock(fd, LOCK_SH | LOCK_NB) != 0;
    struct ring_header *header = &ring->header;
    for (int attempt = 0; attempt < 100; attempt++) {
        if (pread(fd, header, sizeof *header, 0) != sizeof *header || header->magic != RING_MAGIC) {
            // Its process may be between creating it and locking it.
            ring->state = RING_USELESS;
            *header = (struct ring_header){0};
            return !is_live && (status->st_size || time(NULL) - status->st_mtime > SET_UP_SECONDS);
        }
        if (header->layout != pool_layout()) {
            ring->state = RING_FOREIGN;
            *header = (struct ring_header){0};
            return true;
        }
        if (read_checkpoint(ring, fd))
            break;
    }
    header->host[sizeof header->host - 1] = header->path[PATH_MAX - 1] = '\0';
    header->settings.manifest[PATH_MAX - 1] = header->first_file[PATH_MAX - 1] = '\0';
    bool is_useless = header->is_finished || header->is_partly_private;
    ring->state = is_useless ? RING_USELESS : (is_live ? RING_LIVE : RING_DEAD);
    return !(is_useless && is_live);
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
    size_t before = rings->size;
    // As a last resort it is the pid that `cutrace top` shows, which is the container's own.
    for (int is_loose = 0; is_loose < 2 && rings->size == before; is_loose++) {
        BUFFER_FOR_EACH(struct ring, ring, &all) {
            if (ring->state == RING_LIVE && pid > 0 &&
                (is_loose ? ring->header.pid == pid
                          : descends_from(ring, pid) || is_same_process(ring, pid))) {
                memcpy(must_push(rings, sizeof *ring), ring, sizeof *ring);
                ring->path = NULL;
            }
        }
    }
    rings_free(&all);
    if (rings->size == before)
        diagnostic("process %s %s", word,
                   pid <= 0 || (kill((pid_t)pid, 0) != 0 && errno == ESRCH)
                       ? "does not exist"
                       : "has no ring that you can read: it must be yours, be traced, have called "
                         "CUDA, and use the same CUTRACE_RINGS as this command");
    return rings->size > before;
}
