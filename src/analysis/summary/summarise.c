#include "analysis/summary/summarise.h"

#include "analysis/model/model.h"
#include "analysis/summary/digest.h"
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
    MOST_WAITING = 256
};

// The files of one run.
struct task {
    const struct input *inputs;
    size_t count;
    pid_t child; // Zero once it has ended, or if there is none.
    int digest;  // A descriptor, or -1.
    int status;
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

static int read_run(const struct task *task, struct summary *summary,
                    const struct buffer *debug_folders)
{
    struct reading reading = {.debug_folders = debug_folders};
    int status = inputs_visit_listed(task->inputs, task->count, reading_add_trace, &reading);
    reading_finish(&reading);
    *summary = reading.summary;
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
        int status = read_run(task, &summary, debug_folders);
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
    int status = task->digest < 0 ? read_run(task, &part, debug_folders) : task->status;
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
        problem = "has more names or processes than fit in memory";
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
    struct task *last = NULL;
    BUFFER_FOR_EACH(const struct input, input, &inputs) {
        if (!last || last->inputs->group != input->group)
            *(last = must_push(&list, sizeof *last)) = (struct task){input, .digest = -1};
        last->count++;
    }
    struct task *tasks = BUFFER_ITEMS(&list, struct task);
    size_t total = BUFFER_COUNT(&list, struct task), cores = core_count(), running = 0;
    signal(SIGCHLD, SIG_DFL);
    for (size_t next = 0, done = 0; done < total;) {
        if (done < next && !tasks[done].child) {
            status |= collect(&tasks[done++], summary, debug_folders);
        } else if (next < total && running < cores && next - done < MOST_WAITING) {
            struct task *task = &tasks[next++];
            if ((task->digest = open_digest(task->inputs->path)) < 0 && total > 1 && cores > 1)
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
