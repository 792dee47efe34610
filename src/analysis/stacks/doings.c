#include "analysis/stacks/doings.h"

#include <fnmatch.h>

#define X(name, key, text) key,
const char *const doing_keys[] = {DOINGS(X)};
#undef X
#define X(name, key, text) text,
const char *const doing_texts[] = {DOINGS(X)};
#undef X

// The first that matches counts. Only what runs while compiling may be listed as that, since a
// compiled function is called through its compiler's other files.
// clang-format off
static const struct sign {
    enum doing doing;
    const char *file, *function;
} signs[] = {
    {DOING_COMPILATION, "*/torch/_dynamo/convert_frame.py", "[!<]*"},
    {DOING_COMPILATION, "*/torch/_inductor/compile_fx.py", "*compile*"},
    {DOING_COMPILATION, "*/torch/_inductor/runtime/triton_heuristics.py", "*autotune*"},
    {DOING_COMPILATION, "*/triton/compiler/*", "compile"},
    {DOING_COMPILATION, "*/triton/runtime/jit.py", "_do_compile"},
    {DOING_COMPILATION, "*/triton/runtime/autotuner.py", "_bench"},
    {DOING_COMPILATION, "*/jax/_src/compiler.py", "*"},
    {DOING_COMPILATION, "*/jax/_src/interpreters/mlir.py", "*"},
    {DOING_COMPILATION, "*/jax/_src/interpreters/partial_eval.py", "trace_to_jaxpr"},
    {DOING_COMPILATION, "*/jax/_src/interpreters/partial_eval.py", "trace_to_jaxpr_dynamic*"},
    {DOING_COMPILATION, "*/jax/_src/interpreters/pxla.py", "compile"},
    {DOING_COMPILATION, "*/jax/_src/interpreters/pxla.py", "lower_*"},
    {DOING_COMPILATION, "*/cupy/cuda/compiler.py", "*"},
    {DOING_COMPILATION, "*/numba*/dispatcher.py", "*compile*"},
    {DOING_LOADER, "*/torch/utils/data/*", "*"},
    {DOING_LOADER, "*-packages/datasets/*", "*"},
    {DOING_LOADER, "*-packages/webdataset/*", "*"},
    {DOING_LOADER, "*-packages/grain/*", "*"},
    {DOING_LOADER, "*/tensorflow/python/data/*", "*"},
    {DOING_CHECKPOINT, "*/torch/serialization.py", "*save"},
    {DOING_CHECKPOINT, "*/torch/distributed/checkpoint/*", "*"},
    {DOING_CHECKPOINT, "*/safetensors/*", "save*"},
    {DOING_CHECKPOINT, "*/orbax/checkpoint/*", "*"},
    {DOING_CHECKPOINT, "*", "save_pretrained"},
    {DOING_CHECKPOINT, "*", "*save_checkpoint"},
    {DOING_CHECKPOINT, "*", "*save_ckpt"},
    {DOING_CHECKPOINT, "*", "save_model"},
    {DOING_READ_BACK, "*/jax/_src/array.py", "_value"},
    {DOING_RANKS, "*/torch/distributed/distributed_c10d.py", "*"},
    {DOING_RANKS, "*/torch/distributed/utils.py", "_verify_param*"},
    {DOING_RANKS, "*/torch/distributed/utils.py", "_sync_*"},
    {DOING_EVALUATION, "*", "evaluate"},
    {DOING_EVALUATION, "*", "evaluate_model"},
    {DOING_EVALUATION, "*", "evaluation_loop"},
    {DOING_EVALUATION, "*", "*run_eval*"},
    {DOING_EVALUATION, "*", "eval_step"},
    {DOING_EVALUATION, "*", "eval_loop"},
    {DOING_EVALUATION, "*", "validate"},
    {DOING_EVALUATION, "*", "validation_step"},
    {DOING_EVALUATION, "*", "compute_metrics"},
    {DOING_DATA, "*-packages/PIL/*", "*"},
    {DOING_DATA, "*-packages/h5py/*", "*"},
    {DOING_DATA, "*-packages/pyarrow/*", "*"},
    {DOING_DATA, "*", "*loader*"},
    {DOING_DATA, "*", "load_*"},
    {DOING_DATA, "*", "*prefetch*"},
    {DOING_DATA, "*", "*collate*"},
    {DOING_DATA, "*", "*augment*"},
    {DOING_DATA, "*", "*batches"},
    {DOING_DATA, "*", "next_batch"},
    {DOING_DATA, "*", "get_batch"},
    {DOING_DATA, "*", "make_batch"},
    {DOING_DATA, "*", "read_batch"},
};

static const char *const waiting_files[] = {
    "*/threading.py", "*/queue.py", "*/selectors.py", "*/socket.py", "*/socketserver.py",
    "*/asyncio/*", "*/uvloop/*", "*/concurrent/futures/*", "*/multiprocessing/connection.py",
    "*/multiprocessing/queues.py", "*/zmq/*", "*/grpc/*"};
// clang-format on

enum doing doing_of_frame(const struct source_frame *frame)
{
    for (const struct sign *sign = signs;
         frame->kind == FRAME_PYTHON && sign < signs + COUNT_OF(signs); sign++)
        if (fnmatch(sign->function, frame->function, 0) == 0 &&
            fnmatch(sign->file, frame->file, 0) == 0)
            return sign->doing;
    return DOING_OTHER;
}

enum doing doing_of_stack(const struct stack *stack)
{
    uint64_t doing = DOING_OTHER;
    for (size_t i = 0; i < stack->count; i++)
        doing = max_u64(doing, stack->frames[i]->doing);
    return (enum doing)doing;
}

bool stack_waits_for_others(const struct stack *stack)
{
    for (size_t i = 0; stack->count && i < COUNT_OF(waiting_files); i++)
        if (fnmatch(waiting_files[i], stack->frames[0]->file, 0) == 0)
            return true;
    return stack->count && fnmatch("*wait*request*", stack->frames[0]->function, 0) == 0;
}
