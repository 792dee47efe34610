#include "cli/cores.h"

#include "base/os/clock.h"
#include "base/os/files.h"
#include "support/diagnostic.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define PATIENCE_NS (120 * NS_PER_SECOND)
enum {
    NAP_US = 200000
};

// The path comes from a trace, so nothing but a pipe with a reader is written to.
static bool ask(const struct process_facts *process)
{
    static char request[64 * KIB];
    struct stat status;
    bool is_pipe = stat(process->core_pipe, &status) == 0 && S_ISFIFO(status.st_mode);
    int fd = is_pipe ? open(process->core_pipe, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    bool is_asked = fd >= 0 && write(fd, request, sizeof request) > 0;
    if (fd >= 0)
        close(fd);
    if (!is_asked)
        diagnostic("process %" PRIu64 " cannot dump a core: %s", process->pid,
                   process->core_pipe[0] ? "nothing reads its pipe here: run this on its machine, "
                                           "in its container, while it runs"
                                         : "start the job with CUTRACE_FAULTS=core");
    return is_asked;
}

// The driver says nothing when it is done, but only a whole file can be read.
static const char *await_core(struct core *core, const char *path, uint64_t earlier_ns)
{
    const char *problem = "was not written";
    struct stat status, before = {0};
    for (uint64_t end_ns = clock_now_ns() + PATIENCE_NS; problem && clock_now_ns() < end_ns;) {
        usleep(NAP_US);
        if (stat(path, &status) != 0 || file_modified_ns(&status) == earlier_ns)
            continue;
        if (status.st_size == before.st_size &&
            file_modified_ns(&status) == file_modified_ns(&before))
            problem = core_read(core, path);
        before = status;
    }
    return problem;
}

bool cores_take(struct hang *hang)
{
    bool has_all = true;
    BUFFER_FOR_EACH(struct process_state, process, &hang->processes) {
        const char *path = process->facts.core_path;
        struct stat status;
        uint64_t earlier_ns = stat(path, &status) == 0 ? file_modified_ns(&status) : 0;
        if (!process->rank.has_launched)
            continue;
        if (!ask(&process->facts)) {
            has_all = false;
            continue;
        }
        struct core core;
        const char *problem = await_core(&core, path, earlier_ns);
        if (problem)
            diagnostic("%s %s", path, problem);
        else
            process->core = memcpy(must_have(malloc(sizeof core)), &core, sizeof core);
        has_all &= !problem;
    }
    return has_all;
}
