// Keeps cutrace's memory out of the program's mlockall(), and out of its limit.
#include "base/buffer.h"
#include "base/os/pages.h"
#include "base/os/shield.h"
#include "preload/session/own_thread.h"
#include "preload/unwind/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer mappings; // The text of /proc/self/maps.
static struct address_span library;

static struct address_span span_of_library(void)
{
    struct module own = module_of_cutrace();
    struct address_span span = module_span(&own);
    span.end = round_up(span.end, (size_t)getpagesize());
    return span;
}

static struct address_span own_span(size_t position)
{
    return position < PAGES_LISTED ? pages_listed_at(position) : library;
}

// The first stretch of `rest` that is the program's, which may be empty. It is taken off.
static struct address_span take_programs_part(struct address_span *rest)
{
    struct address_span next_own = {rest->end, rest->end};
    for (size_t i = 0; i <= PAGES_LISTED; i++) {
        struct address_span own = own_span(i);
        if (own.end > rest->start && own.start < next_own.start)
            next_own = own;
    }
    struct address_span part = {rest->start, max_u64(next_own.start, rest->start)};
    rest->start = next_own.end;
    return part;
}

// Returns the size of the program's mappings. Those with no access hold nothing to lock, and some
// are malloc's reserves for cutrace's threads.
static uint64_t visit_programs_memory(bool should_lock, int flags)
{
    uint64_t total = 0;
    for (char *line = (char *)mappings.data; *line; line += strcspn(line, "\n") + 1) {
        struct address_span rest = {strtoull(line, &line, 16), 0};
        rest.end = strtoull(line + 1, &line, 16);
        bool is_kernels = rest.start > INTPTR_MAX;
        while (rest.start < rest.end && !is_kernels && strncmp(line, " ---", 4) != 0) {
            struct address_span part = take_programs_part(&rest);
            total += part.end - part.start;
            if (should_lock && part.start < part.end && (flags & MCL_ONFAULT))
                syscall(SYS_mlock2, part.start, part.end - part.start, MLOCK_ONFAULT);
            else if (should_lock && part.start < part.end)
                syscall(SYS_mlock, part.start, part.end - part.start);
        }
    }
    return total;
}

static void read_mappings(void)
{
    int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    ssize_t got = -1;
    for (uint8_t *room; fd >= 0 && (room = buffer_reserve(&mappings, READ_SIZE)) &&
                        (got = read(fd, room, READ_SIZE)) > 0;)
        mappings.size += (size_t)got;
    mappings.failed |= got != 0;
    buffer_append(&mappings, "", 1);
    if (fd >= 0)
        close(fd);
}

// The kernel holds all of the address space against the limit. This does the same without ours.
static bool lock_one_by_one(int flags)
{
    struct own_thread reader = {0};
    struct rlimit limit;
    bool is_read = own_thread_start_apart(&reader, read_mappings) == 0 &&
                   pthread_join(reader.id, NULL) == 0 && !mappings.failed;
    bool fits = is_read && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
                visit_programs_memory(false, flags) <= limit.rlim_cur;
    if (fits)
        visit_programs_memory(true, flags);
    buffer_free(&mappings);
    own_thread_free(&reader);
    return fits;
}

EXPORTED int mlockall(int flags)
{
    static _Atomic(void *) next;
    int (*lock_all)(int flags) = module_next_definition(&next, "mlockall");
    int saved_errno = errno;
    int result = lock_all(flags);
    if (!(flags & MCL_CURRENT) || (result != 0 && errno != ENOMEM))
        return result;
    lock_take(&lock);
    library = span_of_library();
    if (result != 0 && lock_one_by_one(flags))
        result = flags & MCL_FUTURE ? lock_all(flags & ~MCL_CURRENT) : 0;
    for (size_t i = 0; result == 0 && i <= PAGES_LISTED; i++) {
        struct address_span own = own_span(i);
        if (own.start < own.end)
            syscall(SYS_munlock, own.start, own.end - own.start);
    }
    lock_release(&lock);
    errno = result == 0 ? saved_errno : ENOMEM;
    return result;
}
