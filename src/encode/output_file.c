#include "encode/output_file.h"

#include "base/files.h"
#include "base/output_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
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
    HIGH_DESCRIPTOR = 1000,
    SEGMENT_SUFFIX_MAX = 32
};

void output_file_init(struct output_file *file, const char *path, const struct settings *settings,
                      uint64_t run_id)
{
    *file = (struct output_file){.manifest = settings->manifest,
                                 .fd = -1,
                                 .cap = settings->max_size,
                                 .run_id = run_id,
                                 .segment = 1,
                                 .oldest_segment = 1};
    snprintf(file->path, sizeof file->path, "%s", path);
}

// Where the number starts, or zero.
static size_t number_offset(const char *path)
{
    size_t end = text_ends_with(path, TRACE_EXTENSION) ? strlen(path) - strlen(TRACE_EXTENSION) : 0;
    size_t stem = end;
    while (stem > 0 && path[stem - 1] >= '0' && path[stem - 1] <= '9')
        stem--;
    return stem > 0 && stem < end && path[stem - 1] == '.' ? stem : 0;
}

uint32_t segment_number(const char *path)
{
    return number_offset(path) ? (uint32_t)strtoul(path + number_offset(path), NULL, 10) : 0;
}

bool segment_path(const char *path, uint32_t segment, char other[PATH_MAX])
{
    int stem = (int)number_offset(path);
    char name[PATH_MAX];
    if (!stem || snprintf(name, sizeof name, "%.*s%06" PRIu32 TRACE_EXTENSION, stem, path,
                          segment) >= PATH_MAX)
        return false;
    memcpy(other, name, strlen(name) + 1);
    return true;
}

bool output_file_leave_descriptor_table(void)
{
    return syscall(SYS_close_range, 0U, ~0U, UNSHARE_BEFORE_CLOSING) == 0;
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

// Segments come and go, so a free name now says nothing of later ones. The run's id keeps apart
// processes that share a folder, a host name and a pid.
static int settle_name(struct output_file *file)
{
    char path[PATH_MAX];
    memcpy(path, file->path, sizeof path);
    int error = output_path_settle(path);
    if (error)
        return error;
    int stem = (int)(strlen(path) - strlen(TRACE_EXTENSION));
    if (!file->cap)
        memcpy(file->path, path, sizeof path);
    else if (stem + SEGMENT_SUFFIX_MAX >= PATH_MAX)
        return ENAMETOOLONG;
    else
        snprintf(file->path, PATH_MAX, "%.*s-%08" PRIx32 ".%06" PRIu32 TRACE_EXTENSION, stem, path,
                 (uint32_t)file->run_id, file->segment);
    file->is_named = true;
    return 0;
}

static int create(struct output_file *file)
{
    int naming_error = file->is_named ? 0 : settle_name(file);
    if (naming_error)
        return naming_error;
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
    if (file->first_file && !file->first_file[0])
        memcpy(file->first_file, file->path, strlen(file->path) + 1);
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

// The cap holds at every moment, so room is made before the write.
static void make_room(struct output_file *file, size_t size)
{
    uint64_t total = file->size + size;
    BUFFER_FOR_EACH(const uint64_t, older, &file->older_sizes)
        total += *older;
    char path[PATH_MAX];
    while (total > file->cap && file->older_sizes.size &&
           file->oldest_segment < file->needed_segment) {
        if (segment_path(file->path, file->oldest_segment++, path))
            unlink(path);
        total -= *BUFFER_ITEMS(&file->older_sizes, uint64_t);
        buffer_consume(&file->older_sizes, sizeof(uint64_t));
    }
    file->is_over_cap |= total > file->cap;
}

static int write_all(struct output_file *file, struct buffer *bytes)
{
    if (file->cap)
        make_room(file, bytes->size);
    while (bytes->size) {
        int error = file->is_stream ? 0 : ensure_open(file);
        if (error)
            return error;
        ssize_t written = file->is_stream
                              ? write(file->fd, bytes->data, bytes->size)
                              : pwrite(file->fd, bytes->data, bytes->size, (off_t)file->size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? errno : ENOSPC;
        file->size += (uint64_t)written;
        buffer_consume(bytes, (size_t)written);
    }
    return 0;
}

int output_file_write(struct output_file *file, struct buffer *bytes)
{
    atomic_store(&file->is_waiting, true);
    int error = write_all(file, bytes);
    atomic_store(&file->is_waiting, false);
    return error;
}

void output_file_overwrite(struct output_file *file, off_t offset, uint64_t value)
{
    // This is already the answer to a failure, so its own failure leaves nothing to do.
    if (file->size >= (uint64_t)offset + sizeof value && ensure_open(file) == 0) {
        ssize_t written = pwrite(file->fd, &value, sizeof value, offset);
        (void)written;
    }
}

void output_file_rotate(struct output_file *file, uint32_t segment)
{
    output_file_close(file);
    buffer_append(&file->older_sizes, &file->size, sizeof file->size);
    segment_path(file->path, segment, file->path);
    file->segment = segment;
    file->size = 0;
    file->is_created = false;
}

int output_file_resume(struct output_file *file, const char *path, uint64_t size, uint32_t segment,
                       uint32_t oldest_segment)
{
    struct stat status;
    char other[PATH_MAX];
    snprintf(file->path, sizeof file->path, "%s", path);
    file->fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0 || fstat(file->fd, &status) != 0 || ftruncate(file->fd, (off_t)size) != 0)
        return errno;
    file->is_named = file->is_created = true;
    file->device = status.st_dev;
    file->inode = status.st_ino;
    file->size = size;
    file->segment = file->needed_segment = file->oldest_segment = segment;
    if (!file->cap || !segment_path(path, segment + 1, other)) {
        file->cap = 0;
        return 0;
    }
    // A segment that was begun after the checkpoint holds nothing that the pool does not.
    unlink(other);
    file->oldest_segment = oldest_segment;
    for (uint32_t older = oldest_segment; older < segment && segment_path(path, older, other);
         older++)
        buffer_append(&file->older_sizes,
                      &(uint64_t){stat(other, &status) == 0 ? (uint64_t)status.st_size : 0},
                      sizeof(uint64_t));
    return 0;
}

void output_file_close(struct output_file *file)
{
    atomic_store(&file->is_waiting, true);
    if (holds_our_file(file))
        close(file->fd);
    file->fd = -1;
    atomic_store(&file->is_waiting, false);
}
