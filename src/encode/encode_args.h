// Decodes a record's raw arguments, by the API table, into the open event. For the writer thread.
#pragma once

#include "encode/encode_stacks.h"
#include "format/event_writer.h"
#include "pool/record.h"

// The call's name, and the arguments that were passed by value.
void encode_begin_args(struct event_writer *events, const struct record *record);
// The result, the kernel, and what pointer arguments pointed to.
void encode_end_args(struct event_writer *events, struct stack_encoder *stacks,
                     const struct record *begin, const struct record *record);

uint32_t call_name_label(struct event_writer *events, enum label_kind kind, const char *symbol);
void encode_kernel_name(struct event_writer *events, name_id name);
uint32_t demangled_label(struct event_writer *events, enum label_kind kind, name_id name);
// Such as "HtoD". NULL unless both are kinds of memory.
const char *copy_direction(uint32_t source, uint32_t target);
void encode_hexadecimal(struct event_writer *events, uint32_t key, struct bytes bytes, bool is_cut);
