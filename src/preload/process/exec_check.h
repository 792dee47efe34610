// Foresees whether an exec will succeed, since there is no after. A signal handler may call these.
#pragma once

#include "base/common.h"

bool path_can_run(const char *path);
// The same, searching PATH as execvp() does.
bool command_can_run(const char *command);
