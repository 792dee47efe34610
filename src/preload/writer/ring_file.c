#include "preload/writer/ring_file.h"

#include "base/os/pages.h"
#include "preload/session/trouble.h"
#include "preload/writer/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    SHARE_OF_FREE = 16
};

static const char *folder;
static char path[PATH_MAX];
static _Atomic bool exists;
static struct pool *mapping;

// On other file systems a later store to a mapped page can raise SIGBUS: copy-on-write may find no
// room, or the server may be gone.
static bool is_safe_to_map(const struct statfs *system)
{
    return system->f_type == TMPFS_MAGIC || system->f_type == RAMFS_MAGIC ||
           system->f_type == EXT4_SUPER_MAGIC || system->f_type == XFS_SUPER_MAGIC ||
           system->f_type == OVERLAYFS_SUPER_MAGIC;
}

// After a chroot the folder cannot be asked, and only a full one is noticed.
static bool has_room(void)
{
    struct statfs system;
    return statfs(folder, &system) != 0 ||
           ring_folder_free(&system) >= ring_folder_reserve(&system) + BACKING_UNIT;
}

// Shared even without a file: a private mapping could be refused its memory only when it gains
// access. Returns 0 or an errno value.
static int map_pool(int fd)
{
    int flags = fd < 0 ? MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    struct pool *pool = pages_map(sizeof *pool, PROT_NONE, flags, fd);
    if (!pool)
        return errno;
    madvise(pool, sizeof *pool, MADV_DONTFORK);
    madvise(pool, sizeof *pool, MADV_DONTDUMP);
    madvise(pool, sizeof *pool, MADV_NOHUGEPAGE);
    backing_start((struct backing){(char *)pool, sizeof *pool, fd < 0 ? NULL : has_room});
    if (!pool_provide_start(pool)) {
        backing_start((struct backing){0});
        pages_unmap(pool, sizeof *pool);
        return ENOSPC;
    }
    recording.is_partly_private = &pool->header.is_partly_private;
    pool->backlog_blocks = BACKLOG_BLOCKS;
    mapping = pool;
    return 0;
}

// Returns 0 or an errno value.
static int map_new_file(uint64_t run_id)
{
    struct statfs system;
    if (statfs(folder, &system) != 0)
        return errno;
    if (!is_safe_to_map(&system))
        return EMEDIUMTYPE;
    snprintf(path, sizeof path, "%.*s/" RING_PREFIX "%016" PRIx64 RING_EXTENSION, PATH_MAX - 64,
             folder, run_id);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    leftovers_trim(folder);
    int error =
        flock(fd, LOCK_EX) == 0 && ftruncate(fd, sizeof(struct pool)) == 0 ? map_pool(fd) : errno;
    fstatfs(fd, &system);
    close(fd);
    if (error)
        unlink(path);
    else
        mapping->backlog_blocks =
            (uint32_t)min_u64(BACKLOG_BLOCKS, max_u64(ring_folder_free(&system), 8 * MIB) /
                                                  SHARE_OF_FREE / BLOCK_SIZE);
    atomic_store(&exists, !error);
    return error;
}

static void complain(int error)
{
    const char *cause = error == EMEDIUMTYPE ? "it is not tmpfs, ext4 or XFS" : errno_text(error);
    trouble_report(ABOUT_RINGS,
                   "cannot keep rings in %.600s (%s), so a kill would lose the last second, and "
                   "this process cannot be watched: %s",
                   folder, error == ENOSPC ? "it is nearly full" : cause,
                   trouble_remedy(error, "set CUTRACE_RINGS to another folder, or to none"));
}

struct pool *ring_file_create(const struct settings *settings, uint64_t run_id)
{
    folder = settings->rings[0] ? settings->rings : DEFAULT_RINGS;
    int error = strcmp(folder, NO_RINGS) == 0 ? 0 : map_new_file(run_id);
    if (!mapping && map_pool(-1) == 0 && error)
        complain(error);
    return mapping;
}

// The ring is marked before leftovers are counted, so that when many processes end together, the
// last one sees all of their rings.
void ring_file_leave_behind(void)
{
    if (ring_file_exists() && !atomic_exchange(&mapping->header.is_left_behind, true))
        leftovers_trim(folder);
}

void ring_file_remove(void)
{
    if (atomic_exchange(&exists, false)) {
        atomic_store(&mapping->header.is_finished, true);
        unlink(path);
    }
}

bool ring_file_exists(void)
{
    return atomic_load(&exists);
}

void ring_file_forget(void)
{
    mapping = NULL;
    atomic_store(&exists, false);
}
