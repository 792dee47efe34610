#include "record/output_file.h"

#include "base/files.h"
#include "base/output_path.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif
enum {
    UNSHARE_BEFORE_CLOSING = 2,
    NAME_ATTEMPTS = 100000,
    HIGH_DESCRIPTOR = 1000
};

void output_file_init(struct output_file *file, const char *path, const char *manifest)
{
    *file = (struct output_file){.manifest = manifest, .fd = -1};
    snprintf(file->path, sizeof file->path, "%s", path);
}

bool output_file_leave_descriptor_table(struct output_file *file)
{
    file->has_own_table = syscall(SYS_close_range, 0U, ~0U, UNSHARE_BEFORE_CLOSING) == 0;
    return file->has_own_table;
}

// Low numbers belong to the program, which may count on getting the lowest free one.
static int move_high(int fd)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    int high = fcntl(fd, F_DUPFD_CLOEXEC, (int)min_u64(HIGH_DESCRIPTOR, limit.rlim_cur * 7 / 8));
    if (high < 0)
        return fd;
    close(fd);
    return high;
}

static bool holds_our_file(const struct output_file *file)
{
    struct stat status;
    return file->fd >= 0 && fstat(file->fd, &status) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

static int create_under_free_name(char path[PATH_MAX])
{
    char candidate[PATH_MAX + 32];
    int stem = (int)(strlen(path) - strlen(TRACE_EXTENSION));
    snprintf(candidate, sizeof candidate, "%s", path);
    for (int attempt = 1; attempt <= NAME_ATTEMPTS; attempt++) {
        int fd = open(candidate, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0)
            memcpy(path, candidate, strlen(candidate) + 1);
        if (fd >= 0 || errno != EEXIST)
            return fd;
        snprintf(candidate, sizeof candidate, "%.*s-%d" TRACE_EXTENSION, stem, path, attempt + 1);
    }
    return -1;
}

static void add_to_manifest(const struct output_file *file)
{
    if (!file->manifest[0])
        return;
    int fd = open(file->manifest, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
    if (fd < 0)
        return;
    char line[PATH_MAX + 1];
    int length = snprintf(line, sizeof line, "%s\n", file->path);
    // One write, so that the lines of several processes never mix. The trace does not need it.
    ssize_t written = write(fd, line, (size_t)length);
    (void)written;
    close(fd);
}

static int create(struct output_file *file)
{
    int fd = create_under_free_name(file->path);
    if (fd < 0 && errno == ENOENT) {
        int error = file_make_parents(file->path);
        if (error)
            return error;
        fd = create_under_free_name(file->path);
    }
    if (fd < 0)
        return errno;
    struct stat status = {0};
    fstat(fd, &status);
    file->fd = move_high(fd);
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->is_created = true;
    add_to_manifest(file);
    return 0;
}

static int ensure_open(struct output_file *file)
{
    if (!file->is_created)
        return create(file);
    if (holds_our_file(file))
        return 0;
    // The old number is not closed: by now it may be one of the program's files.
    file->fd = open(file->path, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0)
        return errno;
    if (!holds_our_file(file)) {
        close(file->fd);
        file->fd = -1;
        return ESTALE;
    }
    file->fd = move_high(file->fd);
    return 0;
}

int output_file_write(struct output_file *file, struct buffer *bytes)
{
    while (bytes->size && !bytes->failed) {
        int error = ensure_open(file);
        if (error)
            return error;
        ssize_t written = pwrite(file->fd, bytes->data, bytes->size, file->size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? errno : ENOSPC;
        file->size += written;
        buffer_consume(bytes, (size_t)written);
    }
    return 0;
}

void output_file_overwrite(struct output_file *file, off_t offset, uint64_t value)
{
    // This is already the answer to a failure, so its own failure leaves nothing to do.
    if (file->size >= offset + (off_t)sizeof value && ensure_open(file) == 0) {
        ssize_t written = pwrite(file->fd, &value, sizeof value, offset);
        (void)written;
    }
}

void output_file_close(struct output_file *file)
{
    if (holds_our_file(file))
        close(file->fd);
    file->fd = -1;
}
