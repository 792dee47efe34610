// A kernel's parameters, as arguments of its launch.
#pragma once

#include "encode/encode_stacks.h"
#include "pool/record.h"

// For a pointee whose `param` is one of the POINTEE_OF_ values.
void encode_kernel_param(struct event_writer *events, struct stack_encoder *stacks,
                         const struct pointee *pointee);
