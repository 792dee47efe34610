// The short cut for a getter that has turned chatty: count it, and read no clock.
#include "hook/call.h"

// No getter has more, and all are integers. Passing on words that the caller never set is harmless.
#define WORDS uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g
typedef uint64_t getter_function(WORDS);

static ALWAYS_INLINE uint64_t call_getter(enum api_id id, enum api_getter getter,
                                          getter_function *timed, WORDS)
{
    struct queue *queue = this_thread.queue;
    getter_function *target = atomic_load_explicit(&slots[id].direct_target, memory_order_acquire);
    if (UNLIKELY(!thread_is_attached() || !target || interposed_call ||
                 !atomic_load_explicit(&queue->getters[getter].is_folding, memory_order_relaxed)))
        return timed(a, b, c, d, e, f, g);

    const uint64_t words[] = {a, b, c, d, e, f, g};
    uint64_t result = target(a, b, c, d, e, f, g);
    if (LIKELY((uint32_t)result == CUDA_SUCCESS))
        OWNER_INCREMENT(queue->getters[getter].folded);
    else
        hook_record_failed_getter(&slots[id], words, (uint32_t)result, ABI_CALLER_ORIGIN());
    return result;
}

// The exported stub jumps to getter_NAME, and timed_NAME is the rest of that stub.
#define DEFINE_GETTER(symbol)                                                                      \
    getter_function timed_##symbol, getter_##symbol;                                               \
    uint64_t getter_##symbol(WORDS)                                                                \
    {                                                                                              \
        return call_getter(API_##symbol, API_GETTER_##symbol, timed_##symbol, a, b, c, d, e, f,    \
                           g);                                                                     \
    }
#define FUNCTION(symbol, name, category, role, ...) API_IF_GETTER(role, DEFINE_GETTER(symbol))
#include "api/rows.h"
