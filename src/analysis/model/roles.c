#include "analysis/model/roles.h"

#include "format/schema.h"

#include <fnmatch.h>
#include <string.h>

static const char *const work_categories[][2] = {[ROLE_KERNEL] = {"launch", CATEGORY_KERNEL},
                                                 [ROLE_GRAPH] = {"graph_launch", CATEGORY_GRAPH},
                                                 [ROLE_COPY] = {"copy", CATEGORY_COPY},
                                                 [ROLE_FILL] = {"memset", CATEGORY_FILL}};

// The first match wins.
static const struct {
    const char *pattern;
    enum role role;
} patterns[] = {
    {"cuStreamSynchronize", ROLE_STREAM_SYNC},
    {"cuCtxSynchronize", ROLE_CONTEXT_SYNC},
    {"cuEventSynchronize", ROLE_EVENT_SYNC},
    {"cu@(Event|Stream)Query", ROLE_POLL},
    {"cuMem*Async", ROLE_OTHER},
    {"cuMem@(Alloc*|HostAlloc|HostRegister|Create|Map|SetAccess)", ROLE_ALLOCATE},
    {"cu?(Mipmapped)Array?(3D)Create", ROLE_ALLOCATE},
    {"cuMem@(Free*|HostUnregister|Release|Unmap|PoolTrimTo)", ROLE_FREE},
    {"cu?(Mipmapped)ArrayDestroy", ROLE_FREE},
    {"cu@(ModuleGetFunction|LibraryGetKernel)", ROLE_FIND_FUNCTION},
    {"cu@(Module|Library)@(Load*|Unload)", ROLE_LOAD},
    {"cu@(Link*|FuncLoad|KernelGetFunction|LibraryGetModule|GraphInstantiate*)", ROLE_LOAD},
    {"cuStreamWait*", ROLE_STREAM_WAIT},
    {"cuStreamCreate*", ROLE_NEW_STREAM},
    {"cu@(Init|*Get*|*Query*|*Release|*IsCapturing|CtxEnablePeerAccess)", ROLE_PROBE},
};

enum role role_of(const char *name, const char *category)
{
    for (size_t role = 0; role < COUNT_OF(work_categories); role++)
        if (strcmp(category, work_categories[role][0]) == 0 ||
            strcmp(category, work_categories[role][1]) == 0)
            return (enum role)role;
    bool may_be_call = strncmp(name, "cu", strlen("cu")) == 0 && strlen(name) < 100;
    for (size_t i = 0; may_be_call && i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i].pattern, name, FNM_EXTMATCH) == 0)
            return patterns[i].role;
    return ROLE_OTHER;
}
