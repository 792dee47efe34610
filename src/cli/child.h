// Runs a program with the library preloaded.
#pragma once

#include "base/common.h"

// Finds libcutrace.so beside this program, or in ../lib. NULL if it is not there; free the result.
char *child_find_library(void);
// Puts the library in LD_PRELOAD. False if the loader could not take its path.
bool child_add_preload(const char *library);

// Runs the command, passing signals on, and returns its wait status. If it cannot be started,
// this says why, and the status is a shell's: 127 for not found and 126 for anything else.
// A Python script that cannot be executed goes to `python`, or if that is NULL, to python3.
int child_run(char **command, const char *python);
// NULL, after an error, unless the library is there and can be preloaded. Free it.
char *child_need_library(void);
// Ends this process as the child ended.
_Noreturn void child_mirror_ending(int wait_status);

// Returns 0 or an errno value.
int folder_try_writing(const char *folder);
// A new, private folder for the caller to remove and free. NULL after saying why.
char *child_make_scratch_folder(void);
