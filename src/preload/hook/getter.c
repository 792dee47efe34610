// The short cut for a getter that has turned chatty: count it, and read no clock. PyTorch makes
// sixteen such calls for each launch, so each getter has a function of its exact arity.
#include "preload/hook/call.h"

// NULL unless the call is to be folded.
static ALWAYS_INLINE void *target_if_folding(enum api_id id, enum api_getter getter)
{
    if (!hook_thread_is_ordinary() ||
        UNLIKELY(!atomic_load_explicit(&this_thread.queue->getters[getter].is_folding,
                                       memory_order_relaxed)))
        return NULL;
    return atomic_load_explicit(&slots[id].direct_target, memory_order_acquire);
}

#define DEFINE_GETTER(symbol, WORDS)                                                               \
    SHORT_CUT(symbol, WORDS(DECLARED))                                                             \
    {                                                                                              \
        struct queue *queue = this_thread.queue;                                                   \
        uint64_t (*target)(WORDS(DECLARED)) =                                                      \
            target_if_folding(API_##symbol, API_GETTER_##symbol);                                  \
        if (UNLIKELY(!target))                                                                     \
            return timed_##symbol(WORDS(PASSED));                                                  \
        uint64_t words[] = {WORDS(PASSED)};                                                        \
        uint64_t result = target(WORDS(PASSED));                                                   \
        if (UNLIKELY((uint32_t)result))                                                            \
            return hook_record_failed_getter(&slots[API_##symbol], words, result);                 \
        OWNER_INCREMENT(queue->getters[API_GETTER_##symbol].folded);                               \
        return result;                                                                             \
    }
#define PARAMS(arity, ...) WORDS_##arity
#define NO_PARAMS WORDS_1
#define FUNCTION(symbol, name, category, role, words, ...)                                         \
    API_IF_GETTER(role, DEFINE_GETTER(symbol, words))
#include "api/rows.h"
