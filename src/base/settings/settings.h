// The CUTRACE_ variables. The library and `cutrace run` read them through the same table.
#pragma once

#include "base/units.h"

#include <limits.h>

// Each enum follows the order of its setting's keywords, and the first is the default.
enum calls_mode {
    CALLS_AUTO,
    CALLS_ALL
};
enum gpu_mode {
    GPU_AUTO,
    GPU_ALL,
    GPU_CUPTI,
    GPU_OFF,
    GPU_CUPTI_SAMPLED
};
enum graphs_mode {
    GRAPHS_AUTO,
    GRAPHS_COUNTS,
    GRAPHS_OFF
};
enum stacks_mode {
    STACKS_AUTO,
    STACKS_LAUNCH,
    STACKS_ALL,
    STACKS_NONE,
    STACKS_MINIMAL
};
enum host_mode {
    HOST_SAMPLED,
    HOST_OFF
};
enum args_mode {
    ARGS_API,
    ARGS_KERNEL
};
enum tensors_mode {
    TENSORS_AUTO,
    TENSORS_OFF,
    TENSORS_ON
};
enum nvtx_mode {
    NVTX_AUTO,
    NVTX_ALL,
    NVTX_OFF
};
enum collectives_mode {
    COLLECTIVES_AUTO,
    COLLECTIVES_OFF
};
enum faults_mode {
    FAULTS_SUSPECTS,
    FAULTS_CORE
};
enum compression {
    COMPRESSION_ZSTD,
    COMPRESSION_DEFLATE,
    COMPRESSION_NONE
};

struct start {
    enum {
        START_NOW,
        START_PROFILER,
        START_MANUAL
    } mode;
    uint64_t delay_ns;
};

#define DEFAULT_RINGS "/dev/shm"
#define NO_RINGS "none"
#define SMALLEST_MAX_SIZE (64 * KIB)

// All zeros is the default for everything.
struct settings {
    char output[PATH_MAX];
    char manifest[PATH_MAX];
    char rings[PATH_MAX];
    char ranks[PATH_MAX];
    uint64_t max_size;
    uint64_t duration_ns;
    struct start start;
    int calls;
    int gpu;
    int graphs;
    int stacks;
    int host;
    int args;
    int tensors;
    int nvtx;
    int collectives;
    int faults;
    int compression;
    int quiet;
};

enum {
    SETTING_PROBLEM_MAX = 440
};

struct setting {
    const char *variable;
    const char *flag;
    const char *takes; // Keywords between bars, or a placeholder for help text.
    const char *help;
    size_t offset;
    bool (*parse)(const struct setting *setting, const char *value, void *field, char *problem);
};

extern const struct setting setting_table[];
extern const size_t setting_count;

// Moves past the spaces and the pair of quotes that an env file leaves around a value. Returns the
// length of what is inside them.
size_t setting_trim(const char **value);

// One thread at a time. On failure these leave the setting alone, and describe the cause and the
// remedy in `problem`.
bool settings_set(struct settings *settings, const struct setting *setting, const char *typed_name,
                  const char *value, char problem[SETTING_PROBLEM_MAX]);
// Takes one "NAME=value" of the environment, and ignores it unless it starts with CUTRACE_.
bool settings_apply(struct settings *settings, const char *entry,
                    char problem[SETTING_PROBLEM_MAX]);
const struct setting *setting_for_flag(const char *flag);
// The keyword of a choice, such as "deflate" for ("compress", COMPRESSION_DEFLATE).
struct short_text setting_keyword(const char *flag, int choice);
