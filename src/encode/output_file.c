#include "encode/output_file.h"

#include "base/os/files.h"
#include "base/settings/output_path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NAME_ATTEMPTS = 100000,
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

// In the writer's table the first numbers are free, and another library's code may print to them.
static int open_past_stderr(const char *path, int flags)
{
    int fd = open(path, flags | O_RDWR | O_CLOEXEC | O_NONBLOCK, 0666);
    int moved = fd >= 0 && fd <= STDERR_FILENO ? fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}

static bool is_our_file(const struct output_file *file, const struct stat *status)
{
    return status->st_dev == file->device && status->st_ino == file->inode;
}

static int create_under_free_name(char path[PATH_MAX])
{
    char candidate[PATH_MAX + 32];
    int stem =
        (int)(strlen(path) - text_ends_with(path, TRACE_EXTENSION) * strlen(TRACE_EXTENSION));
    snprintf(candidate, sizeof candidate, "%s", path);
    for (int attempt = 1; attempt <= NAME_ATTEMPTS; attempt++) {
        int fd = open_past_stderr(candidate, O_CREAT | O_EXCL);
        if (fd >= 0)
            memcpy(path, candidate, strlen(candidate) + 1);
        if (fd >= 0 || errno != EEXIST)
            return fd;
        snprintf(candidate, sizeof candidate, "%.*s-%d" TRACE_EXTENSION, stem, path, attempt + 1);
    }
    return -1;
}

static void add_to_manifest(struct output_file *file)
{
    if (!file->manifest[0])
        return;
    char line[PATH_MAX + 1];
    int length = snprintf(line, sizeof line, "%s\n", file->path);
    int fd = open(file->manifest, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
    // One write, so that the lines of several processes never mix.
    ssize_t written = fd >= 0 ? write(fd, line, (size_t)length) : -1;
    if (written != length)
        file->manifest_error = written < 0 ? errno : ENOSPC;
    if (fd >= 0)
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
    file->fd = fd;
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
    if (file->fd >= 0)
        return 0;
    struct stat status;
    if ((file->fd = open_past_stderr(file->path, 0)) < 0 && errno != ENOENT)
        return errno;
    if (file->fd >= 0 && fstat(file->fd, &status) == 0 && is_our_file(file, &status))
        return 0;
    file->loss = LOSS_BY_REMOVAL;
    return ESTALE;
}

// Takes the new name of a file that was moved, unless segments depend on the old one. False if NFS
// moved it, which is how that removes an open file.
static bool follow_move(struct output_file *file)
{
    struct stat status;
    if (stat(file->path, &status) == 0 && is_our_file(file, &status))
        return true;
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", file->fd);
    if (readlink(link, path, sizeof path - 1) <= 0 || stat(path, &status) != 0 ||
        !is_our_file(file, &status))
        return true;
    if (after_prefix(basename(path), ".nfs"))
        return false;
    if (!file->cap) {
        memcpy(file->path, path, sizeof path);
        add_to_manifest(file);
    }
    return true;
}

// A truncation just before a write leaves the size as it was, and a hole at the start.
static enum file_loss find_loss(struct output_file *file)
{
    struct stat status;
    char first = 0;
    if (fstat(file->fd, &status) != 0)
        return errno == ESTALE ? LOSS_BY_REMOVAL : LOSS_NONE;
    if (status.st_nlink == 0 || !follow_move(file))
        return LOSS_BY_REMOVAL;
    if (file->size && (!status.st_size || (pread(file->fd, &first, 1, 0) == 1 && !first)))
        return LOSS_OF_ALL_BYTES;
    return (uint64_t)status.st_size < file->size ? LOSS_OF_LAST_BYTES : LOSS_NONE;
}

bool output_file_is_lost(struct output_file *file)
{
    if (!file->loss && file->fd >= 0 && !file->is_stream) {
        bool was_waiting = atomic_exchange(&file->is_waiting, true);
        file->loss = find_loss(file);
        atomic_store(&file->is_waiting, was_waiting);
    }
    return file->loss != LOSS_NONE;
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
    bool has_bytes = bytes->size > 0;
    int error = output_file_is_lost(file) ? 0 : write_all(file, bytes);
    if (file->loss || (has_bytes && output_file_is_lost(file)))
        error = ESTALE;
    atomic_store(&file->is_waiting, false);
    return error;
}

void output_file_overwrite(struct output_file *file, off_t offset, uint64_t value)
{
    // This is already the answer to a failure, so its own failure leaves nothing to do.
    if (file->size >= (uint64_t)offset + sizeof value && !file->loss && ensure_open(file) == 0) {
        ssize_t written = pwrite(file->fd, &value, sizeof value, offset);
        (void)written;
    }
}

void output_file_rotate(struct output_file *file, uint32_t segment)
{
    // What nothing can read would only be in the way of the rest.
    struct stat status;
    if (file->loss == LOSS_OF_ALL_BYTES && stat(file->path, &status) == 0 &&
        is_our_file(file, &status))
        unlink(file->path);
    output_file_close(file);
    if (file->loss && file->loss != LOSS_OF_LAST_BYTES)
        file->size = 0;
    if (file->cap) {
        buffer_append(&file->older_sizes, &file->size, sizeof file->size);
        segment_path(file->path, segment, file->path);
    }
    file->segment = segment;
    file->size = 0;
    file->is_created = false;
    file->loss = LOSS_NONE;
}

int output_file_resume(struct output_file *file, const char *path, uint64_t size, uint32_t segment,
                       uint32_t oldest_segment)
{
    struct stat status;
    char other[PATH_MAX];
    snprintf(file->path, sizeof file->path, "%s", path);
    file->fd = open_past_stderr(path, 0);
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
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
    atomic_store(&file->is_waiting, false);
}
