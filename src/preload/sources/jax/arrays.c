#include "preload/sources/jax/arrays.h"

#include "base/buffer.h"
#include "base/os/shield.h"
#include "preload/sources/memory/usage.h"
#include "preload/sources/pools/pools.h"
#include "preload/unwind/python.h"

#define READING_PERIOD_NS (NS_PER_MS / 4)
// No address on a device has this bit.
#define KEY_OF_HANDLE(handle) ((handle) | UINT64_C(1) << 61)

struct device {
    uint64_t handle;
    struct block_pool
        *pool; // NULL if it has none, and each array is an allocation of the driver's.
    uint64_t peak_bytes, largest_free;
};

// The plugin is asked under this lock, and never under the ledger's, which its allocator needs.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device devices[MAX_DEVICES];
static size_t device_count;
static struct map output_counts; // One more than each executable has.
static _Atomic uint64_t reading_due_ns;
static _Atomic bool has_seen_shutdown; // What is live by then is left in the ledger.

void arrays_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static bool is_set(const struct pjrt_question *stats, enum pjrt_word word)
{
    return (uint8_t)stats->words[word + 1];
}

static struct device *device_with(uint64_t handle)
{
    for (size_t i = 0; i < device_count; i++)
        if (devices[i].handle == handle)
            return &devices[i];
    struct pjrt_question stats;
    if (!handle || device_count == MAX_DEVICES)
        return NULL;
    uint32_t ordinal = (uint32_t)pjrt_answer(PJRT_DEVICE_ORDINAL, handle);
    bool has_pool = ordinal < MAX_DEVICES && pjrt_ask(PJRT_DEVICE_MEMORY, handle, &stats) &&
                    is_set(&stats, PJRT_POOL_BYTES);
    devices[device_count] = (struct device){
        handle, .pool = has_pool ? pools_find(POOL_OF_JAX, (uint8_t)ordinal) : NULL};
    return &devices[device_count++];
}

// Nothing says which allocations are the pool's, but that together they are as large as its growth.
static void mark_regions(const struct block_pool *pool, uint64_t bytes)
{
    for (object_id id = ledger.objects.last_used; id && bytes; id--) {
        const struct object *object = ledger_at(id);
        if (object->is_live && object->device == pool->device && object->bytes <= bytes &&
            object->bytes >= bytes / 2 && kind_class(object->kind) == CLASS_MEMORY) {
            pools_mark_cache(object->site);
            bytes -= object->bytes;
        }
    }
}

// Returns the bytes in use, with the ledger's lock taken and the pool's change begun.
static uint64_t begin_reading(struct device *device)
{
    struct block_pool *pool = device->pool;
    struct pjrt_question stats;
    bool is_read = pjrt_ask(PJRT_DEVICE_MEMORY, device->handle, &stats);
    ledger_lock();
    uint64_t in_use = is_read ? stats.words[PJRT_BYTES_IN_USE] : atomic_load(&pool->in_use);
    if (is_read && stats.words[PJRT_POOL_BYTES] > pool->reserved)
        mark_regions(pool, stats.words[PJRT_POOL_BYTES] - pool->reserved);
    if (is_read) {
        pool->reserved = stats.words[PJRT_POOL_BYTES];
        device->largest_free =
            is_set(&stats, PJRT_LARGEST_FREE) ? stats.words[PJRT_LARGEST_FREE] : 0;
    }
    // A computation's temporary blocks come and go between two readings.
    if (is_read && is_set(&stats, PJRT_PEAK_BYTES) &&
        stats.words[PJRT_PEAK_BYTES] > device->peak_bytes) {
        device->peak_bytes = stats.words[PJRT_PEAK_BYTES];
        if (device->peak_bytes > in_use)
            atomic_store(&pool->high, device->peak_bytes);
    }
    pool_begin_change(pool);
    return in_use;
}

static void end_reading(struct device *device, uint64_t in_use)
{
    pool_end_change(device->pool, in_use);
    ledger_unlock();
}

static void read_devices(void)
{
    for (struct device *device = devices; device < devices + device_count; device++)
        if (device->pool)
            end_reading(device, begin_reading(device));
}

static void lock_and_read_devices(void)
{
    lock_take(&lock);
    read_devices();
    lock_release(&lock);
}

void arrays_before_making(struct jax_call *call)
{
    uint64_t now_ns = clock_now_ns();
    call->wants_reading = now_ns >= atomic_load_explicit(&reading_due_ns, memory_order_relaxed);
    if (!call->wants_reading)
        return;
    atomic_store_explicit(&reading_due_ns, now_ns + READING_PERIOD_NS, memory_order_relaxed);
    lock_and_read_devices();
}

static size_t count_outputs(uint64_t loaded)
{
    uint64_t count = map_get(&output_counts, loaded);
    if (count)
        return count - 1;
    uint64_t executable = pjrt_answer(PJRT_LOADED_EXECUTABLE, loaded);
    if (executable) {
        count = pjrt_answer(PJRT_EXECUTABLE_OUTPUTS, executable);
        pjrt_answer(PJRT_EXECUTABLE_DESTROY, executable);
    }
    map_put(&output_counts, loaded, count + 1);
    return count;
}

struct arrays {
    const uint64_t *handles;
    size_t count;
};

struct sized_array {
    uint64_t key, bytes; // No bytes if it is gone.
};

// An argument that was donated has given its memory to an output.
static void list_donated(struct arrays arguments, struct buffer *list)
{
    for (size_t i = 0; i < arguments.count; i++) {
        struct sized_array array = {.key = KEY_OF_HANDLE(arguments.handles[i])};
        if (pools_may_follow(array.key) &&
            pjrt_answer(PJRT_BUFFER_IS_DELETED, arguments.handles[i]))
            buffer_append(list, &array, sizeof array);
    }
}

static void follow(struct device *device, const struct buffer *list, stack_id stack)
{
    uint64_t in_use = begin_reading(device), bytes = 0;
    BUFFER_FOR_EACH(const struct sized_array, array, list) {
        pool_unfollow(device->pool, array->key);
        bytes += array->bytes;
    }
    pool_make_room(device->pool, in_use, bytes);
    BUFFER_FOR_EACH(const struct sized_array, array, list)
        if (array->bytes)
            pool_follow(device->pool, array->key, array->bytes, stack);
    end_reading(device, in_use);
}

static void take_arrays(struct jax_call *call, struct arrays made, struct arrays arguments)
{
    static struct buffer list;
    struct device *device =
        made.count ? device_with(pjrt_answer(PJRT_BUFFER_DEVICE, made.handles[0])) : NULL;
    if (!device || !device->pool)
        return;
    list.size = 0;
    enum choice paid_as = NOT_CHOSEN;
    for (size_t i = 0; i < made.count; i++) {
        enum choice choice = sampler_passes(&device->pool->sampler, 1)
                                 ? NOT_CHOSEN
                                 : pool_choose(device->pool, 1, false);
        if (!choice || pjrt_answer(PJRT_BUFFER_IS_ON_HOST, made.handles[i]))
            continue;
        paid_as = paid_as == CHOSEN ? CHOSEN : choice;
        struct sized_array array = {KEY_OF_HANDLE(made.handles[i]),
                                    pjrt_answer(PJRT_BUFFER_SIZE, made.handles[i])};
        buffer_append(&list, &array, sizeof array);
    }
    uint64_t start_ns = paid_as ? clock_now_ns() : 0;
    stack_id stack = list.size ? observed_stack(&call->observed) : 0;
    list_donated(arguments, &list);
    if (list.size || call->wants_reading)
        follow(device, &list, stack);
    pool_pay(device->pool, paid_as, start_ns);
}

// Such as "trying to allocate 4096 bytes" or "to allocate 1.50GiB". Zero if it does not say.
static uint64_t request_in(const char *message, size_t size)
{
    static const char lead[] = "allocate ", units[] = "KMGT";
    const char *at = memmem(message, size, lead, strlen(lead)), *end = message + size;
    uint64_t digits = 0, divisor = 0;
    for (at = at ? at + strlen(lead) : end; at < end && (*at == '.' || (*at >= '0' && *at <= '9'));
         at++) {
        divisor = *at == '.' ? 1 : divisor * 10;
        digits = *at == '.' ? digits : digits * 10 + (uint64_t)(*at - '0');
    }
    const char *unit = at < end && *at ? strchr(units, *at) : NULL;
    return (digits << (unit ? 10 * (unit - units + 1) : 0)) / (divisor ?: 1);
}

// The error does not say which pool ran out, so it is taken to be the fullest.
static void take_error(struct jax_call *call)
{
    struct pjrt_question text;
    if ((uint32_t)pjrt_answer(PJRT_ERROR_CODE, call->error) != PJRT_RESOURCE_EXHAUSTED ||
        !pjrt_ask(PJRT_ERROR_MESSAGE, call->error, &text))
        return;
    read_devices();
    struct device *fullest = NULL;
    for (struct device *device = devices; device < devices + device_count; device++)
        if (device->pool && (!fullest || device->pool->in_use > fullest->pool->in_use))
            fullest = device;
    if (!fullest)
        return;
    stack_id stack = observed_stack(&call->observed);
    usage_read_now();
    ledger_lock();
    pool_report_lack(fullest->pool, stack,
                     request_in(as_pointer(text.words[PJRT_ANSWER]), text.words[PJRT_MESSAGE_SIZE]),
                     fullest->largest_free + (fullest->largest_free > 0));
    ledger_unlock();
}

static void take_outputs(struct jax_call *call)
{
    const uint64_t *words = call->words;
    const uint64_t *const *outputs = as_pointer(words[PJRT_OUTPUT_LISTS]),
                          *const *arguments = as_pointer(words[PJRT_ARGUMENT_LISTS]);
    size_t count = count_outputs(words[PJRT_SUBJECT]), argument_count = words[PJRT_ARGUMENT_COUNT];
    for (size_t i = 0; count && i < words[PJRT_DEVICE_COUNT]; i++)
        take_arrays(call, (struct arrays){outputs[i], count},
                    (struct arrays){argument_count ? arguments[i] : NULL, argument_count});
}

void arrays_after_making(struct jax_call *call)
{
    enum pjrt_word made = call->function == PJRT_BUFFER_FROM_HOST ? PJRT_UPLOAD : PJRT_COPY;
    lock_take(&lock);
    if (call->error)
        take_error(call);
    else if (call->function == PJRT_LOADED_EXECUTE)
        take_outputs(call);
    else
        take_arrays(call, (struct arrays){&call->words[made], 1}, (struct arrays){0});
    lock_release(&lock);
}

bool arrays_may_release(const uint64_t *words)
{
    return pools_may_follow(KEY_OF_HANDLE(words[PJRT_SUBJECT])) || python_is_shutting_down();
}

// It leaves the ledger first, since another thread may get the same handle as soon as it is freed.
void arrays_before_release(struct jax_call *call)
{
    uint64_t key = KEY_OF_HANDLE(call->words[PJRT_SUBJECT]);
    if (python_is_shutting_down() && !atomic_exchange(&has_seen_shutdown, true))
        lock_and_read_devices();
    if (!pools_may_follow(key) || has_seen_shutdown)
        return;
    lock_take(&lock);
    ledger_lock();
    object_id id = ledger_find(KIND_tensor, key);
    if (id) {
        struct block_pool *pool = block_pools[POOL_OF_JAX][ledger_at(id)->device];
        pool_begin_change(pool);
        pool_unfollow(pool, key);
        pool_end_change(pool, atomic_load(&pool->in_use));
    }
    ledger_unlock();
    lock_release(&lock);
    call->wants_reading = id;
}

void arrays_after_release(struct jax_call *call)
{
    if (call->wants_reading)
        lock_and_read_devices();
}

void arrays_after_own_reading(struct jax_call *call)
{
    (void)call;
    lock_and_read_devices();
}

void arrays_forget_executable(struct jax_call *call)
{
    lock_take(&lock);
    map_remove(&output_counts, call->words[PJRT_SUBJECT]);
    lock_release(&lock);
}

void arrays_forget_devices(struct jax_call *call)
{
    (void)call;
    lock_take(&lock);
    if (!has_seen_shutdown)
        read_devices();
    for (; device_count; device_count--)
        if (devices[device_count - 1].pool)
            devices[device_count - 1].pool->reserved = 0;
    lock_release(&lock);
}
