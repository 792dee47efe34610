#include "preload/sources/cupti/library.h"

#include "base/memory.h"
#include "base/os/clock.h"
#include "base/os/shield.h"
#include "preload/driver/driver.h"
#include "preload/session/thread.h"
#include "preload/sources/cupti/records.h"

#include <dlfcn.h>

#define BUFFER_BYTES (1 * MIB)
enum {
    FLUSH_FORCED = 1,
    ERROR_TAKEN = 39
};

static struct {
    int (*subscribe)(void **subscriber,
                     void (*)(void *, int, uint32_t, const struct callback_data *), void *data);
    int (*unsubscribe)(void *subscriber);
    int (*enable_domain)(uint32_t on, void *subscriber, int domain);
    int (*register_buffers)(void (*)(uint8_t **, size_t *, size_t *),
                            void (*)(void *, uint32_t, uint8_t *, size_t, size_t));
    int (*enable)(int kind);
    int (*disable)(int kind);
    int (*finalize)(void);
    int (*flush)(uint32_t flags);
    int (*next_record)(uint8_t *buffer, size_t used, void **record);
    int (*timestamp)(uint64_t *ns);
    int (*take_drops)(void *context, uint32_t stream, size_t *count);
} api;

static const int kinds[] = {ACTIVITY_KERNEL, ACTIVITY_COPY, ACTIVITY_PEER_COPY, ACTIVITY_FILL};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *subscriber; // NULL unless attached.
static bool has_left;
static _Atomic uint64_t clock_offset;
static _Atomic(struct chunk *) finished_chunks;
static THREAD_LOCAL uint32_t last_correlation;
static THREAD_LOCAL bool finalizes_after_call;

uint32_t library_last_correlation(void)
{
    return last_correlation;
}

// Under the runtime, CUPTI reports the runtime's call and not the driver's.
static void note_call(void *unused, int domain, uint32_t id, const struct callback_data *data)
{
    (void)unused, (void)domain, (void)id;
    if (data->site == CALLBACK_ON_ENTRY) {
        last_correlation = data->correlation;
    } else if (finalizes_after_call) {
        finalizes_after_call = false;
        api.finalize();
    }
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    struct chunk *chunk = memory_zeroed(sizeof *chunk + BUFFER_BYTES);
    *buffer = chunk ? chunk->bytes : NULL;
    *size = chunk ? BUFFER_BYTES : 0;
    *most_records = 0;
}

// CUPTI starts its count afresh each time that it is asked.
static void count_drops(void *context, uint32_t stream)
{
    size_t count = 0;
    if (api.take_drops(context, stream, &count) == 0)
        thread_count_lost_events(count);
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    (void)size;
    count_drops(context, stream);
    if (!buffer)
        return;
    struct chunk *chunk = (struct chunk *)(buffer - offsetof(struct chunk, bytes));
    chunk->used = used;
    chunk->next = atomic_load(&finished_chunks);
    while (!atomic_compare_exchange_weak(&finished_chunks, &chunk->next, chunk))
        continue;
}

// One that the program has loaded already comes first: two in one process get in each other's way.
bool library_load(void)
{
    static const char *const names[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so",
                                        "/usr/local/cuda/lib64/libcupti.so",
                                        "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"};
    void *library = NULL;
    shield_raise();
    for (size_t i = 0; i < 2 * COUNT_OF(names) && !library; i++)
        library =
            dlopen(names[i % COUNT_OF(names)], RTLD_NOW | (i < COUNT_OF(names) ? RTLD_NOLOAD : 0));
    bool is_whole = library && (api.subscribe = dlsym(library, "cuptiSubscribe")) &&
                    (api.unsubscribe = dlsym(library, "cuptiUnsubscribe")) &&
                    (api.enable_domain = dlsym(library, "cuptiEnableDomain")) &&
                    (api.register_buffers = dlsym(library, "cuptiActivityRegisterCallbacks")) &&
                    (api.enable = dlsym(library, "cuptiActivityEnable")) &&
                    (api.disable = dlsym(library, "cuptiActivityDisable")) &&
                    (api.finalize = dlsym(library, "cuptiFinalize")) &&
                    (api.flush = dlsym(library, "cuptiActivityFlushAll")) &&
                    (api.next_record = dlsym(library, "cuptiActivityGetNextRecord")) &&
                    (api.take_drops = dlsym(library, "cuptiActivityGetNumDroppedRecords")) &&
                    (api.timestamp = dlsym(library, "cuptiGetTimestamp"));
    dlerror();
    shield_lower();
    return is_whole;
}

static int attach(void)
{
    void *given;
    int error = has_left ? ERROR_TAKEN : api.subscribe(&given, note_call, NULL);
    if (error)
        return error;
    error = api.register_buffers(give_buffer, take_buffer) ?: api.enable(kinds[0]);
    if (error) {
        api.unsubscribe(given);
        return error;
    }
    for (size_t i = 1; i < COUNT_OF(kinds); i++)
        api.enable(kinds[i]);
    api.enable_domain(true, given, CALLBACKS_OF_DRIVER);
    api.enable_domain(true, given, CALLBACKS_OF_RUNTIME);
    subscriber = given;
    return 0;
}

int library_attach(void)
{
    lock_take(&lock);
    int error = attach();
    lock_release(&lock);
    return error;
}

static void flush(bool is_forced)
{
    for (uint64_t attempt = 0, best_gap = UINT64_MAX, theirs = 0; attempt < 3; attempt++) {
        uint64_t before = clock_now_ns();
        api.timestamp(&theirs);
        uint64_t gap = clock_now_ns() - before;
        if (gap < best_gap) {
            best_gap = gap;
            clock_offset = before + gap / 2 - theirs;
        }
    }
    api.flush(is_forced ? FLUSH_FORCED : 0);
    count_drops(NULL, 0);
}

void library_flush(bool is_forced)
{
    lock_take(&lock);
    if (subscriber)
        flush(is_forced);
    lock_release(&lock);
}

static void stop_recording(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        api.disable(kinds[i]);
    flush(true);
}

void library_stop(void)
{
    lock_take(&lock);
    if (subscriber)
        stop_recording();
    lock_release(&lock);
}

// CUPTI's manual asks for the end of a call to the driver as the place to finalize it.
void library_finalize(void)
{
    lock_take(&lock);
    if (subscriber) {
        uint64_t context;
        finalizes_after_call = true;
        DRIVER(cuCtxGetCurrent, &context);
        if (finalizes_after_call)
            api.finalize();
        finalizes_after_call = false;
    }
    subscriber = NULL;
    lock_release(&lock);
}

void library_leave(void)
{
    lock_take(&lock);
    if (subscriber) {
        stop_recording();
        api.unsubscribe(subscriber);
    }
    subscriber = NULL;
    has_left = true;
    lock_release(&lock);
}

struct chunk *library_take_chunks(uint64_t *to_our_clock)
{
    struct chunk *chunks = atomic_exchange(&finished_chunks, NULL);
    *to_our_clock = clock_offset;
    return chunks;
}

void *library_next_record(struct chunk *chunk, void *record)
{
    return api.next_record(chunk->bytes, chunk->used, &record) == 0 ? record : NULL;
}
