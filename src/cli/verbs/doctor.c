#include "analysis/summary/parallel.h"
#include "api/api.h"
#include "base/os/clock.h"
#include "base/settings/output_path.h"
#include "base/settings/settings.h"
#include "cli/child.h"
#include "cli/cli.h"
#include "cli/verbs/recover.h"
#include "output/json.h"
#include "output/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBE_FLAG "call-driver"
#define LOW_SPACE (256 * MIB)

enum grade {
    GRADE_OK,
    GRADE_WARNING,
    GRADE_FAILED
};

struct doctor {
    bool as_json, only_checks;
    struct json json;
    bool has_failed;
    unsigned checks;
    struct settings settings;
};

PRINTF_LIKE(4)
static void say(struct doctor *doctor, enum grade grade, const char *check, const char *format, ...)
{
    static const char *const words[] = {"ok", "warning", "failed"};
    char detail[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    if (doctor->as_json) {
        struct json *json = &doctor->json;
        json_object(json, NULL);
        json_text(json, "name", check);
        json_text(json, "status", words[grade]);
        json_text(json, "detail", detail);
        json_end(json);
    } else {
        printf("%-8s %-9s ", words[grade], check);
        print_plain(stdout, detail);
        putchar('\n');
    }
    doctor->checks++;
    doctor->has_failed |= grade == GRADE_FAILED;
}

static void check_settings(struct doctor *doctor)
{
    unsigned checks_before = doctor->checks;
    char problem[SETTING_PROBLEM_MAX];
    for (char **entry = environ; *entry; entry++)
        if (!settings_apply(&doctor->settings, *entry, problem))
            say(doctor, GRADE_FAILED, "settings", "%s", problem);
    if (doctor->checks == checks_before)
        say(doctor, GRADE_OK, "settings", "every CUTRACE_ variable is valid");
}

static void check_output(struct doctor *doctor)
{
    char start[PATH_MAX] = ".", folder[PATH_MAX];
    if (output_path_expand(doctor->settings.output, getcwd(start, sizeof start) ?: ".", folder) ||
        output_path_settle(folder)) {
        say(doctor, GRADE_FAILED, "output", "set CUTRACE_OUTPUT to a folder or a file name");
        return;
    }
    // Missing folders are created, so the nearest one that exists is what counts.
    do {
        char *slash = strrchr(folder, '/');
        slash[slash == folder] = '\0';
    } while (access(folder, F_OK) != 0 && strchr(folder + 1, '/'));
    if (access(folder, F_OK) != 0 && folder[0] == '/')
        folder[1] = '\0';

    struct statvfs disk;
    int error = statvfs(folder, &disk) == 0 ? folder_try_writing(folder) : errno;
    if (error) {
        say(doctor, GRADE_FAILED, "output",
            "cannot write in %s: %s: point CUTRACE_OUTPUT at another folder", folder,
            strerror(error));
        return;
    }
    uint64_t space = (uint64_t)disk.f_bavail * disk.f_frsize;
    say(doctor, space < LOW_SPACE ? GRADE_WARNING : GRADE_OK, "output", "%s has %s free", folder,
        format_bytes(space).text);
}

static void clear_ring(struct doctor *doctor, const struct ring *ring)
{
    if (ring->state == RING_FOREIGN) {
        say(doctor, GRADE_WARNING, "rings", "%s %s", ring->path, ring->problem);
        return;
    }
    if (doctor->only_checks) {
        if (ring->state == RING_DEAD)
            say(doctor, GRADE_WARNING, "rings",
                "dead process %d has left %s: `cutrace recover` finishes its trace",
                ring->header.pid, ring->path);
        return;
    }
    enum recovery result = recover_ring(ring, NULL);
    if (result == RECOVERY_DONE)
        say(doctor, GRADE_OK, "rings",
            "finished the trace of dead process %d, and removed its ring", ring->header.pid);
    else if (result == RECOVERY_LACKS_TRACE && unlink(ring->path) == 0)
        say(doctor, GRADE_WARNING, "rings",
            "removed the ring of dead process %d, whose trace %s is gone", ring->header.pid,
            ring->trace);
    else if (result != RECOVERY_NOT_NEEDED)
        say(doctor, GRADE_WARNING, "rings",
            "cannot finish the trace of dead process %d: mend that, or remove %s", ring->header.pid,
            ring->path);
}

static void check_rings(struct doctor *doctor)
{
    struct buffer rings = {0};
    rings_list(&rings);
    BUFFER_FOR_EACH(const struct ring, ring, &rings)
        clear_ring(doctor, ring);
    rings_free(&rings);
    struct statfs memory;
    const char *folder = rings_folder();
    int error = statfs(folder, &memory) == 0 ? folder_try_writing(folder) : errno;
    uint64_t space = error ? 0 : ring_folder_free(&memory);
    if (strcmp(doctor->settings.rings, NO_RINGS) == 0 || error ||
        space < ring_folder_reserve(&memory) + MIB)
        say(doctor, GRADE_WARNING, "rings",
            "a kill would lose the last second: set CUTRACE_RINGS to a folder that is not nearly "
            "full, and that you can write to");
    else
        say(doctor, GRADE_OK, "rings", "%s has %s free", folder, format_bytes(space).text);
}

static void check_clock(struct doctor *doctor)
{
    clock_choose();
    if (clock_uses_cycles)
        say(doctor, GRADE_OK, "clock", "the cycle counter is stable");
    else
        say(doctor, GRADE_WARNING, "clock",
            "the cycle counter is not stable, so calls are timed by the slower system clock");
}

// What the traced child does. It returns 0 even if cuInit fails, since the trace shows that.
static int call_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*initialise)(unsigned) = driver ? dlsym(driver, "cuInit") : NULL;
    if (!initialise)
        return EXIT_FAILED;
    initialise(0);
    return EXIT_OK;
}

static void judge_trace(struct doctor *doctor, const struct summary *summary)
{
    const struct process_facts *process =
        summary->processes.size ? &BUFFER_ITEMS(&summary->processes, struct process_summary)->facts
                                : NULL;
    if (!process || !process->is_complete || summary->grand.all.count == 0) {
        say(doctor, GRADE_FAILED, "tracing",
            "a test program's call was not traced: remove other preloads, and try again");
        return;
    }
    say(doctor, GRADE_OK, "tracing", "a test program's call was traced and read back");
    bool is_newer = process->cuda_version > (uint64_t)api_table_version;
    say(doctor, is_newer ? GRADE_WARNING : GRADE_OK, "driver", "CUDA %s, %s%s",
        format_cuda_version(process->cuda_version).text, process->driver_path,
        is_newer ? ": it is newer than cutrace, so its new calls are timed but not decoded" : "");
    if (process->left_out[0])
        say(doctor, GRADE_WARNING, "features", "this driver is too old for %s", process->left_out);
    if (totals_count(&summary->tables[TABLE_ERRORS]))
        say(doctor, GRADE_FAILED, "devices",
            "cuInit gave %s: check `nvidia-smi`, and that this container or job was given a GPU",
            totals_at(&summary->tables[TABLE_ERRORS], 0)->detail);
    for (size_t i = 0; i < BUFFER_COUNT(&process->devices, struct device_facts); i++) {
        const struct device_facts *device =
            &BUFFER_ITEMS(&process->devices, struct device_facts)[i];
        say(doctor, GRADE_OK, "devices", "%zu: %s, %s", i, device->name,
            format_bytes(device->memory_bytes).text);
    }
}

// The driver is only ever loaded in a child, so that a broken one cannot take the doctor down.
static void check_tracing(struct doctor *doctor, const char *scratch)
{
    for (size_t i = 0; environ[i];) {
        char *name = must_format("%.*s", (int)strcspn(environ[i], "="), environ[i]);
        i += strncmp(name, "CUTRACE_", strlen("CUTRACE_")) != 0 || !strchr(environ[i], '=') ||
             unsetenv(name) != 0;
        free(name);
    }
    char *trace = must_format("%s/doctor" TRACE_EXTENSION, scratch);
    setenv("CUTRACE_OUTPUT", trace, 1);
    setenv("CUTRACE_QUIET", "1", 1);
    setenv("CUTRACE_RINGS", NO_RINGS, 1);
    int status = child_run((char *[]){"/proc/self/exe", "doctor", "--" PROBE_FLAG, NULL}, NULL);
    if (WIFSIGNALED(status)) {
        say(doctor, GRADE_FAILED, "driver",
            "a test program died in cuInit (%s): reinstall the driver",
            strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != EXIT_OK) {
        say(doctor, GRADE_FAILED, "driver",
            "cannot load libcuda.so.1: install NVIDIA's driver, or add its folder to "
            "LD_LIBRARY_PATH");
    } else {
        struct summary summary = {0};
        if (access(trace, F_OK) == 0)
            summarise(&summary, &trace, 1, NULL);
        judge_trace(doctor, &summary);
        summary_free(&summary);
    }
    unlink(trace);
    free(trace);
}

static bool check_library(struct doctor *doctor)
{
    const char *others = getenv("LD_PRELOAD");
    if (others && *others && !strstr(others, "libcutrace.so"))
        say(doctor, GRADE_WARNING, "preloads", "LD_PRELOAD holds %s: put libcutrace.so first",
            others);
    char *library = child_find_library();
    bool is_usable = library && child_add_preload(library);
    if (!library)
        say(doctor, GRADE_FAILED, "library", "put libcutrace.so beside this program, or in ../lib");
    else
        say(doctor, is_usable ? GRADE_OK : GRADE_FAILED, "library", "%s%s", library,
            is_usable ? "" : ": move it to a path with no space or colon");
    free(library);
    return is_usable;
}

static int run(int argc, char **argv)
{
    static const struct option known[] = {{"json", no_argument, NULL, 'j'},
                                          {"dry-run", no_argument, NULL, 'n'},
                                          {PROBE_FLAG, no_argument, NULL, 'p'},
                                          HELP_OPTION,
                                          {0}};
    static struct doctor doctor;
    for (int option; (option = cli_next_option(argc, argv, ":h", known)) != -1;) {
        if (option == 'p')
            return call_driver();
        doctor.as_json |= option == 'j';
        doctor.only_checks |= option == 'n';
    }
    if (optind < argc)
        cli_usage_error("%s is not an option", argv[optind]);

    if (doctor.as_json) {
        doctor.json.file = stdout;
        json_object(&doctor.json, NULL);
        json_rows(&doctor.json, "checks");
    }
    check_settings(&doctor);
    check_output(&doctor);
    check_rings(&doctor);
    check_clock(&doctor);
    char *scratch = check_library(&doctor) ? child_make_scratch_folder() : NULL;
    if (scratch) {
        check_tracing(&doctor, scratch);
        rmdir(scratch);
    }
    doctor.has_failed |= !scratch;
    free(scratch);
    if (doctor.as_json) {
        json_end(&doctor.json);
        json_flag(&doctor.json, "ok", !doctor.has_failed);
        json_end(&doctor.json);
    }
    return doctor.has_failed ? EXIT_FAILED : EXIT_OK;
}

const struct verb doctor_verb = {
    "doctor",
    "check that this machine can be traced",
    "usage: cutrace doctor [OPTIONS]\n"
    "\n"
    "Checks the settings, the output folder, the clock, the library, the driver and the devices,\n"
    "and traces one call from end to end. It also finishes the traces of your dead processes, and\n"
    "removes their rings. The exit status is 1 if a check failed.\n"
    "\n"
    "  --dry-run   only check: finish no trace, and remove no ring\n"
    "  --json      the checks, as one JSON object\n"
    "\n"
    "Example:\n"
    "  CUTRACE_OUTPUT=/scratch/traces/ cutrace doctor\n",
    run,
};
