#include "analysis/stacks/owners.h"

#include "analysis/stacks/doings.h"
#include "format/schema.h"

#include <fnmatch.h>
#include <stdio.h>

#define MATCHES(patterns, text) matches_any(patterns, COUNT_OF(patterns), text)

// clang-format off
static const char *const installed_paths[] = {
    "/lib/*", "/lib64/*", "/usr/lib*", "/usr/include/*", "/usr/local/lib*", "/usr/local/include/*",
    "/usr/local/cuda*", "/usr/local/nvidia/*", "/opt/nvidia/*", "*/site-packages/*",
    "*/dist-packages/*", "*/lib/python3*", "*/include/c++/*", "*/targets/*/include/*", "<frozen *"};
static const char *const library_names[] = {
    "libcuda.*", "libcudart*", "libcublas*", "libcudnn*", "libcufft*", "libcufile*", "libcupti*",
    "libcurand*", "libcusolver*", "libcusparse*", "libcutensor*", "libnccl*", "libnpp*", "libnv*",
    "libtorch*", "libc10*", "libtensorflow*", "libonnxruntime*", "libstdc++*", "libgomp*",
    "libffi*", "xla_cuda*"};
// Inductor names its files by a hash of 52 letters, wherever its cache is.
static const char *const generated_paths[] = {
    "*/torchinductor*/*", "*/c???????????????????????????????????????????????????.*",
    "<eval_with_key>*", "*/.triton/*", "*/__triton_launcher*", "*/cuda_utils.*so",
    "*/.cupy/kernel_cache/*", "*/tmpxft_*", "*.cudafe1.*"};
static const char *const generated_functions[] = {"*__device_stub_*"};
static const char *const tritons_functions[] = {"launcher", "dynamic_func"};
static const char *const framework_paths[FRAMEWORK_COUNT][3] = {
    [FRAMEWORK_TORCH] = {"*/libc10*", "*/libtorch*", "*/torch/*"},
    [FRAMEWORK_JAX] = {"*/xla_cuda*", "*/jaxlib/*", "*/jax/*"},
    [FRAMEWORK_CUPY] = {"*/cupy/*", "*/cupyx/*", "*/cupy_backends/*"}};
static const char *const interpreter_names[] = {"libpython*", "python", "python3*"};
static const char *const runtime_functions[] = {
    "cuda[A-Z]*", "__cuda*", "cudart::*", "libcudart_static_*", "cudaError cuda[A-Z]*"};
static const char *const binding_paths[] = {
    "*/libffi*", "*/_ctypes*", "*/_cffi_backend*", "*/cuda/bindings/*", "*/cupy_backends/*"};
// These allocate arrays for the user, and keep memory only when their pool is on.
static const char *const array_libraries[] = {"*/libc10_cuda*", "*/cupy/*"};
static const char *const pool_functions[] = {
    "*DeviceCachingAllocator*", "*ExpandableSegment*", "*CachingHostAllocator*", "*MemoryPool*",
    "*BFCAllocator*", "*BFCArena*", "*pool_memory_resource*"};
static const char *const workspace_functions[] = {
    "at::cuda::getCurrentCUDABlas*Handle*", "at::cuda::*Workspace*"};
static const char *const pool_libraries[] = {"*/libnccl*", "*/xla_cuda*", "*/libnvshmem*"};
// clang-format on

static bool matches_any(const char *const *patterns, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, 0) == 0)
            return true;
    return false;
}

// The environment that holds a package is often named after a framework too.
static const char *from_package(const char *path)
{
    return strstr(path, "-packages/") ?: path;
}

static bool is_in_library(const struct source_frame *frame)
{
    return MATCHES(installed_paths, frame->module) ||
           MATCHES(library_names, basename(frame->module));
}

static bool is_interpreter(const struct source_frame *frame)
{
    return MATCHES(interpreter_names, basename(frame->module));
}

// The runtime is often linked into the user's own binary, where it has no lines.
static bool is_runtime(const struct source_frame *frame)
{
    return fnmatch("libcudart*", basename(frame->module), 0) == 0 ||
           (frame->kind != FRAME_PYTHON && MATCHES(runtime_functions, frame->function) &&
            (!frame->file[0] || MATCHES(installed_paths, frame->file)));
}

// A program that was given to `python -c` is in "<string>" too.
static bool is_generated(const struct source_frame *frame)
{
    return MATCHES(generated_paths, frame->file) || MATCHES(generated_paths, frame->module) ||
           MATCHES(generated_functions, frame->function) ||
           (strcmp(frame->file, "<string>") == 0 && MATCHES(tritons_functions, frame->function));
}

bool frame_belongs_to_user(const struct source_frame *frame)
{
    return frame->kind != FRAME_REMARK && !is_in_library(frame) && !is_interpreter(frame) &&
           !is_runtime(frame) && !MATCHES(installed_paths, frame->file) && !is_generated(frame) &&
           strcmp(frame->function, "_start") != 0;
}

bool frame_starts_forward(const struct source_frame *frame)
{
    return frame->kind == FRAME_REMARK && strcmp(frame->function, REMARK_OF_BACKWARD) == 0;
}

bool frame_starts_backward_call(const struct source_frame *frame)
{
    return frame->kind == FRAME_REMARK && strcmp(frame->function, REMARK_OF_BACKWARD_CALL) == 0;
}

bool frame_is_plumbing(const struct source_frame *frame)
{
    return frame->is_nameless || is_runtime(frame) || MATCHES(binding_paths, frame->module) ||
           MATCHES(array_libraries, from_package(frame->module));
}

static void name_owner(struct owner *owner, const struct source_frame *frame)
{
    const char *path = frame->kind == FRAME_PYTHON ? frame->file : frame->module;
    const char *package = strstr(path, "-packages/");
    const char *name = basename(path);
    if (package && (frame->kind == FRAME_PYTHON || strncmp(name, "lib", strlen("lib")) != 0))
        name = package + strlen("-packages/");
    snprintf(owner->name, sizeof owner->name, "%.*s", (int)strcspn(name, "/"), name);
}

struct owner owner_of(const struct stack *stack)
{
    struct owner owner = {.is_runtime = stack->count && is_runtime(stack->frames[0])};
    size_t at = 0;
    while (at < stack->count &&
           (stack->frames[at]->kind == FRAME_REMARK || is_runtime(stack->frames[at]) ||
            MATCHES(binding_paths, stack->frames[at]->module)))
        at++;
    if (at == stack->count)
        return owner;
    const struct source_frame *frame = stack->frames[at];
    name_owner(&owner, frame);
    bool has_names = false;
    for (; at < stack->count && stack->frames[at]->kind <= FRAME_INLINED &&
           !stack->frames[at]->is_users;
         at++) {
        owner.is_pool |= MATCHES(pool_functions, stack->frames[at]->function);
        has_names |= stack->frames[at]->module == frame->module && !stack->frames[at]->is_nameless;
    }
    bool is_for_arrays = MATCHES(array_libraries, from_package(frame->module));
    owner.is_pool |= MATCHES(pool_libraries, frame->module) || (is_for_arrays && !has_names);
    owner.is_library =
        is_in_library(frame) && !is_interpreter(frame) && (!is_for_arrays || owner.is_pool);
    return owner;
}

bool is_workspace(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count && stack->frames[i]->kind <= FRAME_INLINED; i++)
        if (MATCHES(workspace_functions, stack->frames[i]->function))
            return true;
    return false;
}

size_t first_frame_outside_compilers(const struct stack *stack)
{
    size_t first = stack->count;
    while (first > 0 && stack->frames[first - 1]->doing != DOING_COMPILATION)
        first--;
    return first;
}

const struct source_frame *innermost_users_frame(const struct stack *stack)
{
    for (size_t i = first_frame_outside_compilers(stack); i < stack->count; i++)
        if (stack->frames[i]->is_users)
            return stack->frames[i];
    return NULL;
}

static enum framework framework_of_path(const char *path)
{
    for (enum framework each = FRAMEWORK_TORCH; each < FRAMEWORK_COUNT; each++)
        if (MATCHES(framework_paths[each], from_package(path)))
            return each;
    return FRAMEWORK_NONE;
}

enum framework framework_of(const struct stack *stack)
{
    enum framework found = FRAMEWORK_NONE;
    for (size_t i = 0; i < stack->count && !found; i++)
        found = framework_of_path(stack->frames[i]->module[0] ? stack->frames[i]->module
                                                              : stack->frames[i]->file);
    return found;
}

enum framework framework_of_process(const struct stacks *stacks)
{
    enum framework first = FRAMEWORK_COUNT;
    for (size_t i = 0; i < stacks->binaries.capacity; i++) {
        const struct binary_file *file = as_pointer(stacks->binaries.entries[i].value);
        enum framework found = file ? framework_of_path(file->path) : FRAMEWORK_NONE;
        first = found && found < first ? found : first;
    }
    return first % FRAMEWORK_COUNT;
}
