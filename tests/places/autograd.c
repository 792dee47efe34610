// As much of PyTorch's autograd as cutrace looks at. POINTER is SHARED, INTRUSIVE, or UNKNOWN, as
// in a later version. With SHIFTED, the symbols are known but the layout is not.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#define SHARED 1
#define INTRUSIVE 2
#define WITH_GRAPH_TASK                                                                            \
    "_ZN5torch8autograd6Engine23execute_with_graph_taskERKSt10shared_ptrINS0_9GraphTaskEE"

struct node {
    void *table;
    uint64_t count;
#if POINTER == SHARED || defined SHIFTED
    void *weak;
#endif
    uint64_t number, depth, flags, thread;
    void (*backward)(void);
    struct node *earlier;
};

struct pointer {
    struct node *node, *counted, *unused;
};

uint64_t next_number(void) __asm__("_ZN2at15sequence_number17get_and_incrementEv");
uint64_t thread_number(void) __asm__("_ZN2at14RecordFunction15currentThreadIdEv");
struct pointer current_node(void) __asm__("_ZN5torch8autograd16get_current_nodeEv");
void execute(void) __asm__("_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_"
                           "IN2at6TensorESaIS9_EEbbbS7_");
void multiply(void (*kernel)(void)) __asm__("_ZN2at4_ops10mul_Tensor4callEv");
#if POINTER == SHARED
void witness(void) __asm__(WITH_GRAPH_TASK "S2_INS0_4NodeEEONS0_11InputBufferE");
#elif POINTER == INTRUSIVE
void witness(void) __asm__(WITH_GRAPH_TASK "N3c1013intrusive_ptrINS0_4NodeENS7_6detail34intrusive_"
                                           "target_default_null_typeIS9_EEEEONS0_11InputBufferE");
#else
void witness(void);
#endif
void forward(void (*kernel)(void), void (*backward)(void), int is_leaf);
void backward(void);

static struct node *latest;
static __thread struct node *running;

void witness(void)
{
}

uint64_t next_number(void)
{
    static __thread uint64_t count;
    return count++;
}

uint64_t thread_number(void)
{
    return 1;
}

struct pointer current_node(void)
{
    if (running)
        running->count++;
    return (struct pointer){running, running, NULL};
}

void multiply(void (*kernel)(void))
{
    kernel();
}

void forward(void (*kernel)(void), void (*gradient)(void), int is_leaf)
{
    struct node *node = malloc(sizeof *node);
    *node = (struct node){.count = 2,
                          .number = is_leaf ? UINT64_MAX : next_number(),
                          .thread = thread_number(),
                          gradient,
                          latest};
    latest = node;
    multiply(kernel);
}

static void *run_nodes(void *unused)
{
    while ((running = latest)) {
        multiply(running->backward);
        if (running->count != 2)
            abort();
        latest = running->earlier;
        free(running);
    }
    return unused;
}

void execute(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_nodes, NULL);
    pthread_join(thread, NULL);
}

void backward(void)
{
    execute();
}
