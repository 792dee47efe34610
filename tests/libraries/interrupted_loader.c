// Raises SIGALRM inside each search of the loaded modules, if the program handles it, and aborts
// where the handler starts another: with worse timing, that one would wait for the loader's lock.
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

int dl_iterate_phdr(int (*step)(struct dl_phdr_info *, size_t, void *), void *context)
{
    static __thread volatile bool is_inside;
    static __typeof__(dl_iterate_phdr) *real;
    struct sigaction action;
    if (!real)
        real = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    if (is_inside)
        abort();
    is_inside = true;
    if (sigaction(SIGALRM, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
        raise(SIGALRM);
    is_inside = false;
    return real(step, context);
}
