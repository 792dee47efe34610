#include "cli/child.h"

#include "base/os/files.h"
#include "cli/cli.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

char *child_find_library(void)
{
    char folder[PATH_MAX] = "";
    char *slash =
        readlink("/proc/self/exe", folder, sizeof folder - 1) > 0 ? strrchr(folder, '/') : NULL;
    if (!slash)
        return NULL;
    *slash = '\0';
    static const char *const places[] = {"libcutrace.so", "../lib/libcutrace.so"};
    char *library = NULL;
    for (size_t i = 0; i < COUNT_OF(places) && !library; i++) {
        char *candidate = must_format("%s/%s", folder, places[i]);
        library = realpath(candidate, NULL);
        free(candidate);
    }
    return library;
}

static bool can_be_preloaded(const char *library)
{
    return !strpbrk(library, " :");
}

char *child_need_library(void)
{
    char *library = child_find_library();
    if (library && can_be_preloaded(library))
        return library;
    if (library)
        diagnostic("cannot preload %s: move it to a path with no space or colon", library);
    else
        diagnostic("cannot find libcutrace.so: put it beside this program, or in ../lib");
    free(library);
    return NULL;
}

// First, because a preload that comes earlier and hooks dlsym can hide calls from cutrace.
bool child_add_preload(const char *library)
{
    if (!can_be_preloaded(library))
        return false;
    char *others = must_format("%s", getenv("LD_PRELOAD") ?: "");
    struct buffer list = {0};
    buffer_printf(&list, "%s", library);
    char *rest = NULL;
    for (char *entry = strtok_r(others, " :", &rest); entry; entry = strtok_r(NULL, " :", &rest))
        if (strcmp(basename(entry), "libcutrace.so") != 0)
            buffer_printf(&list, ":%s", entry);
    if (list.failed || setenv("LD_PRELOAD", (const char *)list.data, 1) != 0)
        out_of_memory();
    buffer_free(&list);
    free(others);
    return true;
}

// Everything but the signals that stop and continue a job, which must act on this process too.
static sigset_t signals_to_pass_on(void)
{
    sigset_t set;
    sigfillset(&set);
    static const int kept[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        sigdelset(&set, kept[i]);
    return set;
}

// A terminal signals the whole process group, so the child has had those already. Only a
// hang-up goes to a session's leader alone.
static bool should_pass_on(const siginfo_t *signal, pid_t child)
{
    if (signal->si_code == SI_KERNEL)
        return signal->si_signo == SIGALRM || (signal->si_signo == SIGHUP && getsid(0) == getpid());
    return signal->si_signo != SIGCHLD && signal->si_pid != child;
}

// It returns only if that fails. execvp() would give a script with no first line of #! to the
// shell.
static void execute(char **command, const char *python)
{
    char start[128] = "";
    struct stat status;
    FILE *file =
        stat(command[0], &status) == 0 && S_ISREG(status.st_mode) ? fopen(command[0], "re") : NULL;
    bool is_file = file && (fgets(start, sizeof start, file) || feof(file));
    if (file)
        fclose(file);
    bool names_interpreter = after_prefix(start, "#!");
    bool is_python = is_file && (names_interpreter ? strstr(start, "python") != NULL
                                                   : text_ends_with(command[0], ".py"));
    if (!is_python || names_interpreter || !strchr(command[0], '/'))
        execvp(command[0], command);
    if (!is_python)
        return;
    struct buffer words = {0};
    *MUST_PUSH(&words, const char *) = python = python ?: "python3";
    for (size_t i = 0; !i || command[i - 1]; i++)
        *MUST_PUSH(&words, char *) = command[i];
    execvp(python, BUFFER_ITEMS(&words, char *));
    int error = errno;
    diagnostic("cannot run %s for %s: %s: name a Python with --python", python, command[0],
               strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int child_run(char **command, const char *python)
{
    sigset_t passed_on = signals_to_pass_on(), mask;
    sigprocmask(SIG_BLOCK, &passed_on, &mask);
    // If SIGCHLD is ignored, the kernel throws the child's status away.
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        execute(command, python);
    }
    int status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
    if (child <= 0) {
        int error = errno;
        diagnostic("cannot run %s: %s", command[0], strerror(error));
        if (child == 0)
            _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
    }
    while (child > 0 && waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t received;
        if (sigwaitinfo(&passed_on, &received) > 0 && should_pass_on(&received, child))
            kill(child, received.si_signo);
    }
    // A signal that came too late for the child must not end this process in its place.
    while (sigtimedwait(&passed_on, NULL, &(struct timespec){0}) > 0)
        continue;
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return status;
}

void child_mirror_ending(int wait_status)
{
    fflush(NULL);
    if (WIFEXITED(wait_status))
        exit(WEXITSTATUS(wait_status));
    int number = WTERMSIG(wait_status);
    // The core dump that matters is the child's, and this one could replace it.
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    exit(128 + number);
}

// Only an attempt tells: root passes every permission check, and a full disk still takes a name.
int folder_try_writing(const char *folder)
{
    static const char page[4096];
    char *path = must_format("%s/.cutrace-XXXXXX", folder);
    sighandler_t on_limit = signal(SIGXFSZ, SIG_IGN);
    int fd = mkstemp(path);
    int error = fd < 0 || write(fd, page, sizeof page) < 0 ? errno : 0;
    if (fd >= 0) {
        close(fd);
        unlink(path);
    }
    signal(SIGXFSZ, on_limit);
    free(path);
    return error;
}

char *child_make_scratch_folder(void)
{
    const char *const parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        if (!parents[i] || parents[i][0] != '/' || folder_try_writing(parents[i]))
            continue;
        char *folder = must_format("%s/cutrace-XXXXXX", parents[i]);
        if (mkdtemp(folder))
            return folder;
        free(folder);
    }
    diagnostic("cannot make a temporary folder: set TMPDIR to one that you can write to, and that "
               "has room");
    return NULL;
}
