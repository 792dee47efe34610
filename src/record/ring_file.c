#include "record/ring_file.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

// The program may need shared memory itself, as PyTorch's data loaders and NCCL do.

enum {
    SHARE_OF_FREE = 16
};

static char path[PATH_MAX];
static _Atomic bool exists;
static void *mapping;

// Elsewhere, a page that was written once may find no room the second time, or no server.
static bool is_safe_to_map(const struct statfs *system)
{
    return system->f_type == TMPFS_MAGIC || system->f_type == RAMFS_MAGIC ||
           system->f_type == EXT4_SUPER_MAGIC || system->f_type == XFS_SUPER_MAGIC ||
           system->f_type == OVERLAYFS_SUPER_MAGIC;
}

static struct pool *map_new_file(const char **problem)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *start = fd >= 0 && flock(fd, LOCK_EX) == 0 && ftruncate(fd, sizeof(struct pool)) == 0
                      ? mmap(NULL, sizeof(struct pool), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    *problem = errno_text(errno);
    if (fd >= 0 && start == MAP_FAILED)
        unlink(path);
    if (fd >= 0)
        close(fd);
    return start == MAP_FAILED ? NULL : start;
}

struct pool *ring_file_create(const char *folder, uint64_t run_id, const char **problem)
{
    struct statfs system;
    if (statfs(folder, &system) != 0) {
        *problem = errno_text(errno);
        return NULL;
    }
    uint64_t free_bytes = system.f_blocks ? system.f_bavail * (uint64_t)system.f_bsize : UINT64_MAX;
    *problem = is_safe_to_map(&system) ? "it has under 8 MiB free" : "it is not tmpfs, ext4 or XFS";
    if (!is_safe_to_map(&system) || free_bytes < RING_LEAST_FREE)
        return NULL;
    snprintf(path, sizeof path, "%.*s/" RING_PREFIX "%016" PRIx64 RING_EXTENSION, PATH_MAX - 64,
             folder, run_id);
    struct pool *pool = map_new_file(problem);
    if (!pool)
        return NULL;
    madvise(pool, sizeof *pool, MADV_DONTFORK);
    madvise(pool, sizeof *pool, MADV_NOHUGEPAGE);
    backing_start(pool);
    if (!pool_provide_start(pool)) {
        *problem = errno_text(ENOSPC);
        backing_start(NULL);
        munmap(pool, sizeof *pool);
        unlink(path);
        return NULL;
    }
    recording.is_partly_private = &pool->header.is_partly_private;
    pool->backlog_blocks =
        (uint32_t)min_u64(BACKLOG_BLOCKS, free_bytes / SHARE_OF_FREE / BLOCK_SIZE);
    mapping = pool;
    atomic_store(&exists, true);
    return pool;
}

void ring_file_remove(void)
{
    if (atomic_exchange(&exists, false)) {
        atomic_store(&((struct pool *)mapping)->header.is_finished, true);
        unlink(path);
    }
}

bool ring_file_exists(void)
{
    return atomic_load(&exists);
}

// A call that the fork interrupted may still touch the parent's pool, so something must be there.
void ring_file_forget(void)
{
    void *stand_in = mapping ? mmap(mapping, sizeof(struct pool), PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                             : MAP_FAILED;
    if (stand_in != MAP_FAILED && stand_in != mapping)
        munmap(stand_in, sizeof(struct pool));
    mapping = NULL;
    atomic_store(&exists, false);
}
