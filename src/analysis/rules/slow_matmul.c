// A library's name for a matrix product shows that it took a slow path. The cost is all its time,
// of which the usual path would need a small part.
#include "analysis/findings/rule.h"

static void blame_kind(struct watch *watch, enum matrix_kernel kind)
{
    const struct activity *launch = watch->now;
    if (launch->matrix_kernel == kind)
        blame(watch, claim(watch, culprit_of(launch), ITS_WORK, cost_of_work(launch)));
}

static void watch_unaligned(struct watch *watch)
{
    blame_kind(watch, MATRIX_UNALIGNED);
}

static void watch_fp32(struct watch *watch)
{
    blame_kind(watch, MATRIX_IN_FP32);
}

static void explain_unaligned(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "matrix products", text);
    buffer_printf(text, " took %s each, in kernels for sizes that are no multiple of 16 bytes.",
                  mean_cost(evidence).text);
}

static void explain_fp32(const struct evidence *evidence, struct buffer *text)
{
    explain_count(evidence, "matrix products", text);
    buffer_printf(text, " took %s each, in fp32 kernels that leave the tensor cores unused.",
                  mean_cost(evidence).text);
}

const struct rule unaligned_matmul_rule = {
    "unaligned_matmul",
    "Matrix products have unaligned sizes",
    .remedies = {"Pad each size, such as a vocabulary, to a multiple of 64."},
    EFFECT_BIT(ENQUEUES_KERNEL) | WATCHES_NODES,
    watch_unaligned,
    explain_unaligned,
    .least_count = 5,
    .least_share = 0.1,
    .trigger = ON_SLOW_MATRIX_KERNEL,
};

const struct rule fp32_matmul_rule = {
    "fp32_matmul",
    "Matrix products run in fp32, without tensor cores",
    .remedies =
        {"If the precision allows, use 16-bit types, or TF32 with CUBLAS_TF32_TENSOR_OP_MATH.",
         [FRAMEWORK_TORCH] = "If the precision allows, use torch.autocast, or "
                             "torch.set_float32_matmul_precision(\"high\").",
         [FRAMEWORK_JAX] = "If the precision allows, use bfloat16, or set "
                           "jax_default_matmul_precision to \"tensorfloat32\".",
         [FRAMEWORK_CUPY] = "If the precision allows, use float16, or set CUPY_TF32=1."},
    EFFECT_BIT(ENQUEUES_KERNEL) | WATCHES_NODES,
    watch_fp32,
    explain_fp32,
    .least_count = 5,
    .least_share = 0.1,
    .trigger = ON_SLOW_MATRIX_KERNEL,
};
