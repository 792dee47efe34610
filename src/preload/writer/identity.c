#include "preload/writer/identity.h"

#include "base/arena/intern.h"
#include "base/map.h"
#include "base/os/files.h"
#include "base/settings/ranks.h"
#include "pool/pool.h"
#include "preload/session/thread.h"
#include "preload/unwind/binaries.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum {
    COMMAND_MAX = 16 * 1024
};

// Containers may share a host name and a pid, and start together.
static uint64_t new_run_id(const struct ring_header *header)
{
    uint64_t id = 0;
    syscall(SYS_getrandom, &id, sizeof id, GRND_NONBLOCK);
    id = hash_integer(id ^ hash_text(header->host, strlen(header->host)));
    return hash_integer(hash_integer(id + (uint64_t)header->pid) ^ header->start.ns) % NO_RUN ?: 1;
}

static void name_this_build(struct ring_maker *maker)
{
    maker->mark = RING_MAKER_MARK;
    maker->pid = getpid();
    snprintf(maker->version, sizeof maker->version, "%s", CUTRACE_VERSION);
    struct module own = module_of_cutrace();
    binary_id id = binary_of(&own);
    if (!id)
        return;
    const struct binary *library = interned_bytes(id);
    snprintf(maker->library, sizeof maker->library, "%s", names_text(library->path));
    for (size_t i = 0; i < library->build_id_size && 2 * i + 2 < sizeof maker->build_id; i++)
        snprintf(maker->build_id + 2 * i, sizeof "ff", "%02x", library->build_id[i]);
}

void identity_from_environment(struct ring_header *header)
{
    struct utsname system = {0};
    uname(&system);
    snprintf(header->host, sizeof header->host, "%s", system.nodename);
    header->layout = pool_layout();
    name_this_build(&header->maker);
    header->pid = getpid();
    header->rank = rank_of_process();
    header->job = job_of_process() ? names_add(job_of_process()) : 0;
}

static void start_clock(struct ring_header *header, uint64_t launch_ns)
{
    clock_choose();
    header->uses_cycles = clock_uses_cycles;
    header->start = clock_read_both();
    struct timespec wall = {0};
    clock_gettime(CLOCK_REALTIME, &wall);
    header->wall_ns = (uint64_t)wall.tv_sec * NS_PER_SECOND + (uint64_t)wall.tv_nsec;
    header->run_id = new_run_id(header);

    struct start start = header->settings.start;
    struct schedule *schedule = &header->schedule;
    uint64_t opens_ns = max_u64(launch_ns + start.delay_ns, header->start.ns);
    schedule->duration_ns = header->settings.duration_ns;
    schedule->starts_off = start.mode != START_NOW || opens_ns > header->start.ns;
    if (start.mode == START_NOW && schedule->starts_off)
        schedule->starts_at_ns = opens_ns;
    else if (start.mode == START_NOW && schedule->duration_ns)
        schedule->stops_at_ns = opens_ns + schedule->duration_ns;
}

void identity_from_files(struct ring_header *header, uint64_t launch_ns)
{
    start_clock(header, launch_ns);
    char command[COMMAND_MAX];
    size_t length = file_read_text("/proc/self/cmdline", command, sizeof command);
    if (length == 0) {
        length = strnlen(program_invocation_name, sizeof command - 1);
        memcpy(command, program_invocation_name, length);
    }
    header->command = intern(command, length, SIZE_MAX);
    file_read_text(BOOT_ID_PATH, header->boot_id, sizeof header->boot_id);
    header->maker.pid_namespace = header->pid_namespace = own_pid_namespace();
}
