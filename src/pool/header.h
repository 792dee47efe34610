// The start of a ring file: whose it is, and what another process needs to finish its trace.
#pragma once

#include "base/arena/names.h"
#include "base/os/files.h"
#include "base/settings/settings.h"
#include "pool/schedule.h"

#include <sys/statfs.h>

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define RING_PREFIX "cutrace-"
#define RING_EXTENSION ".ring"
#define RING_MAGIC UINT64_C(0x676e697263727463)
// Raise this whenever a structure in the pool changes its meaning but not its size.
#define RING_VERSION 6

#define RING_MAKER_MARK UINT64_C(0x7962206564616d0a)

// Which build made a ring, for the builds that cannot read it. Its texts are terminated.
struct ring_maker {
    uint64_t mark; // Builds from before this structure have a random number here.
    int64_t pid;
    uint64_t pid_namespace;
    char version[32];
    char build_id[72]; // The library's, in hexadecimal.
    char library[512];
};

struct ring_header {
    // These three are the same in every build to come, as is the file's name and its lock.
    _Atomic uint64_t magic; // Set once the rest of this header is.
    uint64_t layout;        // See pool_layout().
    struct ring_maker maker;

    uint64_t run_id;
    struct clock_reading start;
    uint64_t wall_ns; // The real-time clock then.
    int pid;
    int rank;
    uint64_t pid_namespace;
    char boot_id[40];
    char host[72];
    bool uses_cycles;
    _Atomic bool is_partly_private;
    _Atomic bool is_finished;    // The trace is whole, and only the file's removal is left.
    _Atomic bool is_left_behind; // Its process is ending, and the disk refuses the rest.
    name_id job;
    arena_id command; // Interned, with a terminator after each argument.
    struct settings settings;
    char path[PATH_MAX];       // As CUTRACE_OUTPUT gave it, before any file was made.
    char first_file[PATH_MAX]; // Set as soon as it exists.

    // The newest checkpoint is the one at this number's parity. Zero is none.
    _Atomic uint64_t generation;
    struct schedule schedule;
};

_Static_assert(offsetof(struct ring_header, maker) == 16 && sizeof(struct ring_maker) == 640,
               "other builds read this part");

// Its first file's name, or the one that was asked for if no file was ever named.
static inline const char *ring_first_path(const struct ring_header *header)
{
    return header->first_file[0] ? header->first_file : header->path;
}

static inline bool is_named_as_ring(const char *name)
{
    return after_prefix(name, RING_PREFIX) && text_ends_with(name, RING_EXTENSION);
}

// ramfs has no size.
static inline uint64_t ring_folder_size(const struct statfs *system)
{
    return system->f_blocks ? system->f_blocks * (uint64_t)system->f_bsize : UINT64_MAX;
}

static inline uint64_t ring_folder_free(const struct statfs *system)
{
    return system->f_blocks ? system->f_bavail * (uint64_t)system->f_bsize : UINT64_MAX;
}

// What rings never take. The program may need shared memory itself, as data loaders and NCCL do.
static inline uint64_t ring_folder_reserve(const struct statfs *system)
{
    return max_u64(8 * MIB, min_u64(ring_folder_size(system) / 4, 256 * MIB));
}

// Zero if it is unknown.
static inline uint64_t own_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}
