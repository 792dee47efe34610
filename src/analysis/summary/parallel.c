#include "analysis/summary/parallel.h"

#include "analysis/summary/digest.h"
#include "analysis/summary/summarizer.h"
#include "reader/inputs.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    // Results are added in the order of the files, so a long one holds some finished ones back.
    MOST_WAITING = 256,
    // Runs in one task share the debug information of their binaries, which is slow to read.
    TASKS_FOR_EACH_CORE = 3
};

// The files of some whole runs, or a digest.
struct task {
    const struct input *inputs;
    size_t count;
    pid_t child; // Zero once it has ended, or if there is none.
    int digest;  // A descriptor, or -1.
    int status;
    bool is_digest;
};

static int open_digest(const char *path)
{
    char start[sizeof DIGEST_MAGIC] = "";
    struct stat status;
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 || (read(fd, start, strlen(DIGEST_MAGIC)) > 0 && strcmp(start, DIGEST_MAGIC) == 0))
        return fd;
    close(fd);
    return -1;
}

static bool is_digest(const char *path)
{
    int fd = open_digest(path);
    return fd >= 0 && close(fd) == 0;
}

static int read_runs(const struct task *task, struct summary *summary,
                     const struct buffer *debug_folders)
{
    struct analysis analysis = {0};
    struct summarizer summarizer = {0};
    if (debug_folders)
        buffer_append(&analysis.stacks.lines.folders, debug_folders->data, debug_folders->size);
    summarizer_add_passes(&summarizer, &analysis);
    int status = inputs_visit_listed(task->inputs, task->count, analysis_add_trace, &analysis);
    analysis_finish(&analysis);
    summarizer_finish(&summarizer, &analysis);
    analysis_free(&analysis);
    *summary = summarizer.summary;
    return status;
}

// If no child can be had, the task is left for this process.
static void start(struct task *task, const struct buffer *debug_folders)
{
    fflush(NULL);
    task->digest = memfd_create("digest", MFD_CLOEXEC);
    task->child = task->digest >= 0 ? fork() : -1;
    if (task->child == 0) {
        struct summary summary;
        struct buffer bytes = {0};
        int status = read_runs(task, &summary, debug_folders);
        digest_write(&summary, &bytes);
        FILE *file = fdopen(task->digest, "wb");
        _exit(file && fwrite(bytes.data, bytes.size, 1, file) == 1 && fflush(file) == 0
                  ? status
                  : EXIT_FAILURE);
    }
    if (task->child < 0 && task->digest >= 0)
        close(task->digest);
    if (task->child < 0)
        *task = (struct task){task->inputs, task->count, .digest = -1};
}

static int collect(const struct task *task, struct summary *summary,
                   const struct buffer *debug_folders)
{
    struct summary part = {0};
    struct stat file = {0};
    const char *problem = NULL;
    int status = task->digest < 0 ? read_runs(task, &part, debug_folders) : task->status;
    if (task->digest >= 0) {
        fstat(task->digest, &file);
        void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, task->digest, 0);
        problem = bytes == MAP_FAILED
                      ? "could not be read: its reader died, perhaps for lack of memory"
                      : digest_read(&part, (struct bytes){bytes, (size_t)file.st_size});
        if (bytes != MAP_FAILED)
            munmap(bytes, (size_t)file.st_size);
        close(task->digest);
    }
    if (!summary_add(summary, &part))
        problem = "has more processes than fit in memory";
    if (problem)
        diagnostic("%s %s", task->inputs->path, problem);
    return problem || status ? EXIT_FAILURE : EXIT_SUCCESS;
}

// False if it was another child of this process.
static bool wait_for_one(struct task *tasks, size_t count)
{
    int status = 0;
    pid_t ended = wait(&status);
    for (size_t i = 0; i < count; i++) {
        if (tasks[i].child && (tasks[i].child == ended || ended < 0)) {
            tasks[i].child = 0;
            tasks[i].status = status;
            return true;
        }
    }
    return false;
}

static size_t core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

int summarise(struct summary *summary, char **paths, int count, const struct buffer *debug_folders)
{
    struct buffer inputs = {0}, list = {0};
    int status = inputs_list(paths, count, &inputs) ? EXIT_SUCCESS : EXIT_FAILURE;
    inputs_start_progress(&inputs, 1);
    size_t cores = core_count(), running = 0;
    size_t least_files =
        BUFFER_COUNT(&inputs, struct input) / (cores > 1 ? cores * TASKS_FOR_EACH_CORE : 1);
    struct task *last = NULL;
    BUFFER_FOR_EACH(const struct input, input, &inputs) {
        bool stands_alone = is_digest(input->path);
        if (!last || last->is_digest || stands_alone ||
            (input[-1].group != input->group && last->count >= least_files))
            *(last = MUST_PUSH(&list, struct task)) =
                (struct task){input, .digest = -1, .is_digest = stands_alone};
        last->count++;
    }
    struct task *tasks = BUFFER_ITEMS(&list, struct task);
    size_t total = BUFFER_COUNT(&list, struct task);
    signal(SIGCHLD, SIG_DFL);
    for (size_t next = 0, done = 0; done < total;) {
        if (done < next && !tasks[done].child) {
            status |= collect(&tasks[done++], summary, debug_folders);
        } else if (next < total && running < cores && next - done < MOST_WAITING) {
            struct task *task = &tasks[next++];
            if (task->is_digest)
                task->digest = open_digest(task->inputs->path);
            else if (total > 1 && cores > 1)
                start(task, debug_folders);
            running += task->child != 0;
        } else {
            running -= wait_for_one(tasks + done, next - done);
        }
    }
    buffer_free(&list);
    inputs_free(&inputs);
    return status;
}
