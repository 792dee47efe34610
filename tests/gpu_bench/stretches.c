// Changes over between cutrace and no cutrace after every few launches, and sums the time of each.
// Stretches that lie so close together meet the same host, however noisy it is.
#include "now.h"
#include "preload/hook/words.h"
#include "switch.h"

double stretches_seconds[2];

static bool is_traced = true;
static int launches_left, stretch_length;
static double start;
static uintptr_t onward_plain, onward_configured;

static void start_stretch(bool traced, int length)
{
    is_traced = traced;
    launches_left = length;
    switch_route(traced);
    start = now();
}

void stretches_start_step(bool traced, int first_length, int length)
{
    stretch_length = length;
    start_stretch(traced, first_length);
}

void stretches_end_step(void)
{
    stretches_seconds[is_traced] += now() - start;
    launches_left = 0;
}

static void count_launch(void)
{
    if (launches_left && --launches_left == 0) {
        stretches_end_step();
        start_stretch(!is_traced, stretch_length);
    }
}

#define DEFINE_DETOUR(form, WORDS)                                                                 \
    static uint64_t launch_##form(WORDS(DECLARED))                                                 \
    {                                                                                              \
        count_launch();                                                                            \
        return ((uint64_t(*)(WORDS(DECLARED)))as_pointer(onward_##form))(WORDS(PASSED));           \
    }
DEFINE_DETOUR(plain, WORDS_11)
DEFINE_DETOUR(configured, WORDS_4)

void stretches_prepare(void)
{
    switch_divert("cuLaunchKernel", (uintptr_t)launch_plain, &onward_plain);
    switch_divert("cuLaunchKernelEx", (uintptr_t)launch_configured, &onward_configured);
}
