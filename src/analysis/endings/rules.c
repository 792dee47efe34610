// What the findings of endings.c are called, and their remedies.
#include "analysis/findings/rule.h"

const struct rule device_fault_rule = {
    "device_fault", "A kernel faulted on the device",
    .remedies = {"Check the indexes, sizes and pointers that it gets. If it is only a suspect, "
                 "CUTRACE_FAULTS=core names the kernel for certain.",
                 [FRAMEWORK_TORCH] =
                     "Check the indexes, labels and sizes that it gets. If it is only a suspect, "
                     "CUTRACE_FAULTS=core names the kernel for certain."}};

const struct rule init_before_fork_rule = {
    "init_before_fork", "CUDA was started before a fork",
    .remedies = {"Move this line after the fork, or start the children by exec.",
                 [FRAMEWORK_TORCH] = "Move this line after the fork, or use the start method "
                                     "\"spawn\". PYTORCH_NVML_BASED_CUDA_CHECK=1 keeps "
                                     "torch.cuda.is_available() from starting CUDA.",
                 [FRAMEWORK_JAX] = "Use the start method \"spawn\".",
                 [FRAMEWORK_CUPY] =
                     "Move this line after the fork, or use the start method \"spawn\"."}};

const struct rule no_kernel_image_rule = {
    "no_kernel_image", "The program has no code for this GPU",
    .remedies = {"Build it for this compute capability (nvcc -arch), or with PTX for an older one.",
                 [FRAMEWORK_TORCH] = "Install a build that has this compute capability. For an "
                                     "extension, add it to TORCH_CUDA_ARCH_LIST and build again."}};

const struct rule unfit_driver_rule = {
    "unfit_driver", "The driver is too old, or the wrong one",
    .remedies = {"Update the driver or use a build for its CUDA release, and check that "
                 "LD_LIBRARY_PATH leads to the machine's own libcuda."}};

const struct rule ruined_capture_rule = {
    "ruined_capture", "A call ruined a graph's capture",
    .remedies = {"Move this call out of the capture. Waits, copies that block and most allocations "
                 "cannot be captured.",
                 [FRAMEWORK_TORCH] = "Move this line out of the capture: .item(), .cpu(), printing "
                                     "and shapes that depend on data all wait for the device."}};

const struct rule gil_deadlock_rule = {
    "gil_deadlock", "A callback and the GIL's holder wait for each other",
    .remedies = {"Release the GIL around this call, or keep Python out of the callback."}};

const struct rule stuck_collective_rule = {
    "stuck_collective", "Ranks are stuck in a collective",
    .remedies = {"Make every member enter the same operations, in the same order. `cutrace hang` "
                 "shows where each rank is."}};

const struct rule stuck_call_rule = {
    "stuck_call", "A call never returned",
    .remedies = {"`cutrace hang` shows the unfinished work and every thread. A rank may be waiting "
                 "for another, so give it the traces of all."}};
