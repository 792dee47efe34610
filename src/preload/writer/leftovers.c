#include "preload/writer/leftovers.h"

#include "base/buffer.h"
#include "pool/pool.h"
#include "preload/session/trouble.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define MOST_BYTES (1024 * MIB)
enum {
    SHARE_OF_FOLDER = 8,
    STAT_BLOCK_SIZE = 512
};

struct leftover {
    uint64_t bytes; // Zero once it is removed.
    uint64_t wall_ns;
    char name[64];
    char trace[256];
};

static void add_if_left(int folder, const char *name, void *leftovers)
{
    int fd = is_named_as_ring(name)
                 ? openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
                 : -1;
    if (fd < 0)
        return;
    struct stat status;
    struct ring_header header;
    bool is_left = fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                   pread(fd, &header, sizeof header, 0) == sizeof header &&
                   header.magic == RING_MAGIC && header.layout == pool_layout() &&
                   (header.is_left_behind || flock(fd, LOCK_SH | LOCK_NB) == 0);
    close(fd);
    struct leftover *left = is_left ? buffer_push(leftovers, sizeof *left) : NULL;
    if (!left)
        return;
    *left =
        (struct leftover){(uint64_t)status.st_blocks * STAT_BLOCK_SIZE, .wall_ns = header.wall_ns};
    snprintf(left->name, sizeof left->name, "%s", name);
    snprintf(left->trace, sizeof left->trace, "%.255s", ring_first_path(&header));
}

// NULL if the rest fit, or only the newest is left.
static struct leftover *next_to_remove(const struct buffer *leftovers, uint64_t bound)
{
    struct leftover *oldest = NULL;
    uint64_t total = 0;
    BUFFER_FOR_EACH(struct leftover, left, leftovers) {
        total += left->bytes;
        if (left->bytes && (!oldest || left->wall_ns < oldest->wall_ns))
            oldest = left;
    }
    return oldest && total > bound && total > oldest->bytes ? oldest : NULL;
}

void leftovers_trim(const char *folder)
{
    struct statfs system;
    if (statfs(folder, &system) != 0)
        return;
    uint64_t bound = min_u64(ring_folder_size(&system) / SHARE_OF_FOLDER, MOST_BYTES);
    struct buffer leftovers = {0};
    folder_visit(folder, add_if_left, &leftovers);
    const char *first = NULL;
    uint64_t removed = 0;
    for (struct leftover *left; (left = next_to_remove(&leftovers, bound)); left->bytes = 0) {
        char path[PATH_MAX + sizeof left->name];
        snprintf(path, sizeof path, "%s/%s", folder, left->name);
        if (unlink(path) == 0 && removed++ == 0)
            first = left->trace;
    }
    if (removed)
        trouble_report(
            ABOUT_LEFTOVERS,
            "gave up the last calls of %s: dead processes' rings held over %s of %.300s, "
            "so the oldest were removed (%s in all): run `cutrace recover` sooner",
            first, format_bytes(bound).text, folder, format_count(removed).text);
    buffer_free(&leftovers);
}
