// Takes cutrace out of a running process and puts it back, by writing a jump to the real function
// over each of its stubs. No other thread may be calling the driver then. For x86-64.
#include "gpu/budget.h"
#include "hook/abi.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

struct __attribute__((packed)) jump {
    uint8_t through_next_word[6];
    void *target;
};

static struct patch {
    struct jump *stub;
    struct jump traced, direct;
} patches[API_FUNCTION_COUNT + 8];
static size_t patch_count;
static volatile struct budget *budget;

static void prepare_patch(void *library, const char *symbol)
{
    void *(*glibc_dlsym)(void *, const char *) =
        dlvsym(RTLD_DEFAULT, "dlsym", OLDEST_DLSYM_VERSION);
    struct jump *stub = dlvsym(RTLD_DEFAULT, symbol, "CUTRACE");
    void *real = library ? glibc_dlsym(library, symbol) : NULL;
    void *page = as_pointer((uintptr_t)stub / LARGEST_PAGE * LARGEST_PAGE);
    if (stub && real && mprotect(page, LARGEST_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0)
        patches[patch_count++] = (struct patch){stub, *stub, {{0xff, 0x25}, real}};
}

// Takes the place of `budget` in libcutrace.so. Returns how many stubs it can switch.
size_t switch_prepare(size_t budget_offset);
size_t switch_prepare(size_t budget_offset)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define FUNCTION(symbol, ...) prepare_patch(driver, #symbol);
#include "api/rows.h"
#define X(name, symbol, ...) prepare_patch(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), #symbol);
#include "hook/torch_calls.def"
    Dl_info library;
    if (patch_count && dladdr(patches[0].stub, &library))
        budget = (struct budget *)((char *)library.dli_fbase + budget_offset);
    return patch_count;
}

// Only traced time earns a budget for device timing. Otherwise each pause would pay for more
// timing than a job that runs without one gets.
void switch_tracing(bool is_on);
void switch_tracing(bool is_on)
{
    for (const struct patch *patch = patches; patch < patches + patch_count; patch++)
        *patch->stub = is_on ? patch->traced : patch->direct;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    uint64_t now_ns = (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
    if (!budget)
        return;
    if (!is_on && budget->credited_until_ns < now_ns)
        budget->credit_ns += (int64_t)((now_ns - budget->credited_until_ns) / BUDGET_ONE_IN);
    budget->credited_until_ns = is_on ? now_ns : UINT64_MAX;
}

// What the budget saved during a slow start would otherwise be spent on the first readings.
void switch_forget_savings(void);
void switch_forget_savings(void)
{
    if (budget)
        budget->credit_ns = 0;
}
