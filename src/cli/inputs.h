// The traces that a reading verb was given: files, folders, or - for standard input.
#pragma once

#include "analyze/calls.h"

typedef void trace_visitor(struct call_reader *reader, const char *path, void *context);

// Visits every trace that can be opened, and says on stderr which were cut or could not be read.
// Returns the exit status: a cut is not a failure.
int inputs_visit(char **paths, int count, trace_visitor *visit, void *context);

bool inputs_is_folder(const char *path);
void inputs_open(struct packet_reader *reader, const char *path);
// Says how the reading ended, if not well. False for a failure.
bool inputs_check_ending(const struct packet_reader *reader, const char *path);
