// The short cut for a getter that has turned chatty: count it, and read no clock. PyTorch makes
// sixteen such calls for each launch, so each getter has a function of its exact arity.
#include "hook/call.h"

// No getter has more, and all are integers.
#define WORDS_1(X) X(a)
#define WORDS_2(X) WORDS_1(X), X(b)
#define WORDS_3(X) WORDS_2(X), X(c)
#define WORDS_4(X) WORDS_3(X), X(d)
#define WORDS_5(X) WORDS_4(X), X(e)
#define WORDS_6(X) WORDS_5(X), X(f)
#define WORDS_7(X) WORDS_6(X), X(g)
#define DECLARED(word) uint64_t word
#define PASSED(word) word

// NULL unless the call is to be folded.
static ALWAYS_INLINE void *target_if_folding(enum api_id id, enum api_getter getter)
{
    if (!thread_is_attached() || UNLIKELY(this_thread.interposed_call) ||
        UNLIKELY(!atomic_load_explicit(&this_thread.queue->getters[getter].is_folding,
                                       memory_order_relaxed)))
        return NULL;
    return atomic_load_explicit(&slots[id].direct_target, memory_order_acquire);
}

// The exported stub jumps to getter_NAME, and timed_NAME is the rest of that stub.
#define DEFINE_GETTER(symbol, WORDS)                                                               \
    COLD_CODE uint64_t timed_##symbol(WORDS(DECLARED));                                            \
    uint64_t getter_##symbol(WORDS(DECLARED));                                                     \
    HOT_CODE uint64_t getter_##symbol(WORDS(DECLARED))                                             \
    {                                                                                              \
        uint64_t (*target)(WORDS(DECLARED)) =                                                      \
            target_if_folding(API_##symbol, API_GETTER_##symbol);                                  \
        if (UNLIKELY(!target))                                                                     \
            return timed_##symbol(WORDS(PASSED));                                                  \
        struct queue *queue = this_thread.queue;                                                   \
        uint64_t result = target(WORDS(PASSED));                                                   \
        if (LIKELY((uint32_t)result == CUDA_SUCCESS))                                              \
            OWNER_INCREMENT(queue->getters[API_GETTER_##symbol].folded);                           \
        else                                                                                       \
            hook_record_failed_getter(&slots[API_##symbol],                                        \
                                      (uint64_t[ARGUMENT_REGISTERS + 1]){WORDS(PASSED)},           \
                                      (uint32_t)result, ABI_CALLER_ORIGIN());                      \
        return result;                                                                             \
    }
#define PARAMS(arity, ...) WORDS_##arity
#define NO_PARAMS WORDS_1
#define FUNCTION(symbol, name, category, role, words, ...)                                         \
    API_IF_GETTER(role, DEFINE_GETTER(symbol, words))
#include "api/rows.h"
