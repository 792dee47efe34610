#include "base/os/peek.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

// The kernel copies the mask in before it checks the operation. So this changes nothing, and its
// error tells a bad address from a good one. Sandboxes allow it, unlike process_vm_readv.
static bool page_is_readable(uintptr_t page)
{
    const int no_such_operation = -1;
    const size_t kernel_mask_size = 8;
    syscall(SYS_rt_sigprocmask, no_such_operation, page * PEEK_PAGE, NULL, kernel_mask_size);
    return errno == EINVAL;
}

bool peek_pages_are_readable(uintptr_t first, uintptr_t last)
{
    int saved_errno = errno;
    while (first <= last && page_is_readable(first))
        first++;
    errno = saved_errno;
    return first > last;
}
