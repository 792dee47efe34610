// The ways in which processes and threads begin and end.
#include "scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SELF "/proc/self/exe"

static struct gpu gpu;

static void mark(int count)
{
    for (int version; count > 0; count--)
        OK(cuDriverGetVersion(&version));
}

static void show_ending(pid_t child)
{
    int status;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child);
    SHOW(status);
}

SCENARIO(mark)
{
    mark((int)number_in(arguments[0]));
}

SCENARIO(ends)
{
    mark(3);
    if (strcmp(arguments[0], "_exit") == 0)
        _exit(7);
    if (strcmp(arguments[0], "_Exit") == 0)
        _Exit(7);
    if (strcmp(arguments[0], "quick_exit") == 0)
        quick_exit(7);
    exit(7);
}

static void exit_now(int number)
{
    _exit(number);
}

SCENARIO(exits_in_handler)
{
    signal(SIGALRM, exit_now);
    mark(1);
    ualarm(50000, 0);
    for (;;)
        cuCtxSynchronize();
}

// Takes "fork", or "raw" for one that runs no atfork handler.
SCENARIO(forks)
{
    mark(2);
    pid_t child =
        strcmp(arguments[0], "raw") == 0 ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
    if (child == 0) {
        mark(5);
        _exit(3);
    }
    show_ending(child);
    child = fork();
    if (child == 0)
        exit(4);
    show_ending(child);
    mark(1);
}

static void *call_for_ever(void *unused)
{
    OK(cuCtxSetCurrent(gpu.context));
    for (;;) {
        gpu_launch(gpu.empty, NULL, 0);
        sched_yield();
    }
    return unused;
}

SCENARIO(forks_and_exits_while_busy)
{
    gpu = gpu_start();
    pthread_t thread;
    OK(pthread_create(&thread, NULL, call_for_ever, NULL));
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            mark(1);
            exit(cuInit(0));
        }
        show_ending(child);
    }
}

static void *call_without_pause(void *unused)
{
    for (;;)
        cuCtxSynchronize();
    return unused;
}

// Arguments: "exec", "exit" or "_exit", and how many processes end that way, one after another.
SCENARIO(ends_while_others_call)
{
    for (long left = number_in(arguments[1]); left > 0; left--) {
        pid_t child = fork();
        if (child > 0) {
            show_ending(child);
            continue;
        }
        mark(1);
        for (int i = 0; i < 3; i++)
            OK(pthread_create(&(pthread_t){0}, NULL, call_without_pause, NULL));
        usleep(500);
        if (strcmp(arguments[0], "exec") == 0)
            execv("/bin/true", (char *[]){"true", NULL});
        (strcmp(arguments[0], "exit") == 0 ? exit : _exit)(0);
    }
}

SCENARIO(becomes_daemon)
{
    mark(2);
    OK(daemon(true, true));
    mark(5);
}

static void *mark_once(void *unused)
{
    mark(1);
    return unused;
}

SCENARIO(calls_only_on_brief_threads)
{
    for (long left = number_in(arguments[0]); left > 0; left--) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, mark_once, NULL) || pthread_join(thread, NULL));
    }
}

static void *outlive_main_without_calls(void *unused)
{
    sleep_ms(100);
    puts("last thread");
    return unused;
}

SCENARIO(main_thread_exits_without_calls)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, mark_once, NULL) || pthread_join(thread, NULL));
    OK(pthread_create(&thread, NULL, outlive_main_without_calls, NULL));
    setvbuf(stdout, NULL, _IOFBF, 0);
    pthread_exit(NULL);
}

SCENARIO(execs)
{
    mark(2);
    SHOW(execl("/no/such/program", "x", NULL));
    SHOW(errno);
    mark(1);
    // Enough arguments to reach the stack.
    if (strcmp(arguments[0], "execle") == 0)
        execle(SELF, "self", "mark", "5", "a", "b", "c", "d", NULL, environ);
    execv(SELF, (char *[]){"self", "mark", "5", NULL});
}

SCENARIO(spawns)
{
    mark(2);
    char *command[] = {"self", "mark", "5", NULL};
    pid_t child;
    OK(posix_spawn(&child, SELF, NULL, NULL, command, environ));
    show_ending(child);
    child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): it is under test.
    if (child == 0) {
        execv("/no/such/program", command);
        _exit(9);
    }
    show_ending(child);
    mark(1);
}

static void *outlive_main(void *unused)
{
    sleep_ms(100);
    mark(2);
    puts("last thread");
    return unused;
}

static void say_goodbye(void)
{
    mark(4);
    puts("exit handler");
}

SCENARIO(main_thread_exits)
{
    mark(1);
    atexit(say_goodbye);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, outlive_main, NULL));
    pthread_exit(NULL);
}

static void call_in_destructor(void *unused)
{
    (void)unused;
    mark(2);
}

static void *call_while_cancelled(void *progress)
{
    pthread_cancel(pthread_self());
    mark(1);
    pthread_key_t key;
    OK(pthread_key_create(&key, call_in_destructor));
    OK(pthread_setspecific(key, progress));
    *(int *)progress = 1;
    pthread_testcancel();
    *(int *)progress = 2;
    return NULL;
}

// cutrace starts inside this thread's first call, and must add no cancellation point to it.
SCENARIO(cancelled_thread)
{
    int progress = 0;
    pthread_t thread;
    OK(pthread_create(&thread, NULL, call_while_cancelled, &progress));
    OK(pthread_join(thread, NULL));
    SHOW(progress);
}

static jmp_buf escape;

static size_t call_inside(int block_size)
{
    mark(1);
    return (size_t)block_size;
}

static size_t jump_out(int block_size)
{
    longjmp(escape, block_size);
}

static size_t end_thread(int block_size)
{
    (void)block_size;
    pthread_exit(NULL);
}

static int occupancy(shared_memory_function *callback)
{
    int grid, block;
    OK(cuCtxSetCurrent(gpu.context));
    OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, gpu.empty, callback, 0, 64));
    return grid;
}

static void note_cleanup(const int *unused)
{
    (void)unused;
    puts("unwound through the call");
}

// The cleanup runs only if the unwinder can cross cutrace's frames, as a C++ exception must.
static void *unwind_out(void *unused)
{
    __attribute__((cleanup(note_cleanup), unused)) const int guard = 0;
    occupancy(end_thread);
    return unused;
}

SCENARIO(leaves_calls)
{
    gpu = gpu_start();
    SHOW(occupancy(call_inside));
    for (volatile int i = 0; i < 40; i++)
        if (!setjmp(escape))
            occupancy(jump_out);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, unwind_out, NULL));
    OK(pthread_join(thread, NULL));
    SHOW(occupancy(NULL));
}

static ssize_t write_slowly(void *cookie, const char *text, size_t size)
{
    (void)cookie, (void)text;
    sleep_ms(2500);
    return (ssize_t)size;
}

// glibc flushes its streams after the last exit handler.
SCENARIO(lingers_after_exit)
{
    gpu = gpu_start();
    for (int i = 0; i < 5; i++) {
        OK(gpu_launch(gpu.sleep, NULL, 5000000) || cuCtxSynchronize());
        sleep_ms(5);
    }
    fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly}));
}
