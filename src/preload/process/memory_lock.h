// Keeps cutrace's memory out of the program's mlockall(), and out of its limit.
#pragma once

// `lock_all` is the real one.
int memory_lock_program(int (*lock_all)(int flags), int flags);
