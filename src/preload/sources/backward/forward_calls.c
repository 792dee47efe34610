#include "preload/sources/backward/forward_calls.h"

#include "base/map.h"

enum {
    NODE_BITS = 16,
    CONTEXT_BITS = 16,
    MOST_DOUBTS = 7
};

// Each is read and written as one word.
union node {
    struct {
        uint32_t tag : 31;
        uint32_t has_stack : 1;
        uint32_t value; // The stack, or else the context's key.
    };
    uint64_t word;
};

// Each stack that differs from the last doubles the run of equal ones that it takes to be trusted.
union lesson {
    struct {
        stack_id stack;
        uint16_t tag;
        uint8_t doubts, agreements;
    };
    uint64_t word;
};

static _Atomic uint64_t nodes[1 << NODE_BITS], lessons[1 << CONTEXT_BITS];

static uint64_t key_of_node(struct node_name node)
{
    return node.thread * GOLDEN_RATIO + node.number;
}

static uint32_t tag_of_node(struct node_name node)
{
    return (uint32_t)(key_of_node(node) >> NODE_BITS << 1 | 1) & INT32_MAX;
}

static uint32_t key_of_context(uint64_t context)
{
    return (uint32_t)(context * GOLDEN_RATIO >> 32);
}

static union lesson lesson_for(uint32_t key)
{
    union lesson lesson = {.word = atomic_load(&lessons[key % COUNT_OF(lessons)])};
    uint16_t tag = (uint16_t)(key >> CONTEXT_BITS);
    return lesson.tag == tag ? lesson : (union lesson){.tag = tag};
}

static stack_id recall(uint32_t key)
{
    union lesson lesson = lesson_for(key);
    return lesson.agreements + 1 >= 1 << lesson.doubts ? lesson.stack : 0;
}

stack_id forward_calls_recall(uint64_t context)
{
    return recall(key_of_context(context));
}

void forward_calls_teach(uint64_t context, stack_id stack)
{
    uint32_t key = key_of_context(context);
    union lesson lesson = lesson_for(key);
    if (lesson.stack == stack) {
        lesson.agreements += lesson.agreements < UINT8_MAX;
    } else {
        lesson.doubts += lesson.stack && lesson.doubts < MOST_DOUBTS;
        lesson.agreements = 0;
    }
    lesson.stack = stack;
    atomic_store(&lessons[key % COUNT_OF(lessons)], lesson.word);
}

HOT_CODE void forward_calls_add(struct node_name node, uint64_t context, stack_id stack)
{
    union node entry = {{tag_of_node(node), stack != 0, stack ?: key_of_context(context)}};
    atomic_store_explicit(&nodes[key_of_node(node) % COUNT_OF(nodes)], entry.word,
                          memory_order_relaxed);
}

bool forward_calls_find(struct node_name node, stack_id *stack)
{
    union node entry = {.word = atomic_load(&nodes[key_of_node(node) % COUNT_OF(nodes)])};
    bool is_known = entry.tag == tag_of_node(node);
    *stack = !is_known ? 0 : (entry.has_stack ? entry.value : recall(entry.value));
    return is_known;
}
