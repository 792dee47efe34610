#include "preload/sources/nvtx/ranges.h"

#include "base/map.h"
#include "base/os/clock.h"
#include "base/os/shield.h"
#include "format/schema.h"
#include "preload/session/session.h"
#include "preload/session/thread.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_EARLY_PUSHES = 64,
    MAX_CATEGORY_NAMES = 1 << 16
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // For all that threads share below.
static name_id domain_names[MAX_DOMAINS];
static struct map category_names;
static struct {
    uint64_t id; // Zero while the place is free.
    struct range_record range;
} started[MAX_OPEN_RANGES];
static uint64_t ranges_started;
static struct {
    int tid; // Zero while the place is free.
    struct range_record range;
} early[MAX_EARLY_PUSHES];

_Atomic uint8_t ranges_nccl_domain;

static THREAD_LOCAL uint32_t depths[MAX_DOMAINS];
static THREAD_LOCAL unsigned early_pushes;

void ranges_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

uint8_t ranges_domain_named(name_id name)
{
    lock_take(&lock);
    uint8_t domain = 1;
    while (domain < MAX_DOMAINS && domain_names[domain] && domain_names[domain] != name)
        domain++;
    if (domain < MAX_DOMAINS && !domain_names[domain])
        domain_names[domain] = name;
    lock_release(&lock);
    if (name && strcmp(names_text(name), "NCCL") == 0)
        ranges_nccl_domain = domain % MAX_DOMAINS;
    return domain % MAX_DOMAINS;
}

static uint64_t category_key(uint8_t domain, uint32_t category)
{
    return (uint64_t)domain << 32 | category;
}

void ranges_name_category(uint8_t domain, uint32_t category, name_id name)
{
    lock_take(&lock);
    if (name && category_names.count < MAX_CATEGORY_NAMES)
        map_put(&category_names, category_key(domain, category), name);
    lock_release(&lock);
}

static void add_names(struct range_record *range, enum range_action action)
{
    range->action = (uint8_t)action;
    range->domain_name = domain_names[range->domain];
    if (!range->category)
        return;
    lock_take(&lock);
    range->category_name =
        (name_id)map_get(&category_names, category_key(range->domain, range->category));
    lock_release(&lock);
}

static size_t size_of(const struct range_record *range)
{
    return offsetof(struct range_record, text) + strlen(range->text) + 1;
}

static void emit(const struct range_record *range)
{
    thread_emit(RECORD_RANGE, 0, range, size_of(range));
}

// Records this thread's early pushes once there is a recording, and says whether there is one.
static bool is_recording(void)
{
    if (!session_pool())
        return false;
    if (!early_pushes)
        return true;
    int tid = (int)syscall(SYS_gettid);
    shield_raise();
    for (int level = 0; level < TRACE_MAX_DEPTH; level++) {
        for (size_t i = 0; i < MAX_EARLY_PUSHES; i++) {
            lock_take(&lock);
            bool is_due = early[i].tid == tid && early[i].range.level == level;
            lock_release(&lock);
            if (is_due)
                emit(&early[i].range);
        }
    }
    early_pushes = 0;
    shield_lower();
    return true;
}

static void keep_early_push(struct range_record *range)
{
    int tid = (int)syscall(SYS_gettid);
    range->earlier_ns = clock_now_ns();
    lock_take(&lock);
    size_t place = 0;
    while (place < MAX_EARLY_PUSHES && early[place].tid)
        place++;
    if (place < MAX_EARLY_PUSHES) {
        early[place].tid = tid;
        memcpy(&early[place].range, range, size_of(range));
        early_pushes++;
    }
    lock_release(&lock);
}

static void drop_early_push(uint8_t domain, uint32_t level)
{
    int tid = (int)syscall(SYS_gettid);
    lock_take(&lock);
    for (size_t i = 0; i < MAX_EARLY_PUSHES; i++) {
        if (early[i].tid == tid && early[i].range.domain == domain &&
            early[i].range.level == level) {
            early[i].tid = 0;
            early_pushes--;
        }
    }
    lock_release(&lock);
}

void ranges_mark(struct range_record *range)
{
    add_names(range, RANGE_MARK);
    if (is_recording())
        emit(range);
}

void ranges_push(struct range_record *range)
{
    uint32_t level = depths[range->domain]++;
    range->level = (uint16_t)level;
    add_names(range, RANGE_PUSH);
    if (level >= TRACE_MAX_DEPTH)
        thread_count_lost_events(1);
    else if (is_recording())
        emit(range);
    else
        keep_early_push(range);
}

void ranges_pop(uint8_t domain)
{
    if (depths[domain] == 0 || --depths[domain] >= TRACE_MAX_DEPTH)
        return;
    struct range_record range;
    memset(&range, 0, offsetof(struct range_record, text) + 1);
    range.domain = domain;
    range.level = (uint16_t)depths[domain];
    add_names(&range, RANGE_POP);
    if (is_recording())
        emit(&range);
    else if (early_pushes)
        drop_early_push(domain, range.level);
}

uint64_t ranges_start(struct range_record *range)
{
    add_names(range, RANGE_STOP);
    lock_take(&lock);
    uint16_t place = 0;
    while (place < MAX_OPEN_RANGES && started[place].id)
        place++;
    uint64_t id = ++ranges_started * MAX_OPEN_RANGES + place % MAX_OPEN_RANGES;
    if (place < MAX_OPEN_RANGES) {
        range->level = place;
        range->earlier_ns = clock_now_ns();
        started[place].id = id;
        memcpy(&started[place].range, range, size_of(range));
    }
    lock_release(&lock);
    if (place == MAX_OPEN_RANGES)
        thread_count_lost_events(1);
    return id;
}

void ranges_stop(uint64_t id)
{
    size_t place = id % MAX_OPEN_RANGES;
    lock_take(&lock);
    bool is_open = id && started[place].id == id;
    // The place is held until the record has its time, so that the next range starts after it.
    if (is_open)
        started[place].id = UINT64_MAX;
    lock_release(&lock);
    if (!is_open)
        return;
    if (is_recording())
        emit(&started[place].range);
    lock_take(&lock);
    started[place].id = 0;
    lock_release(&lock);
}
