// NVTX's payload extension. Its calls begin and end ranges too, and only NCCL's payloads are read.
#include "preload/sources/collectives/collectives.h"
#include "preload/sources/nvtx/ranges.h"

enum {
    PAYLOAD_MODULE = 2,
    FIRST_SLOT = 2
};

struct extension {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id;
        size_t slot_count;
        void **slots;
    } * segments;
};

static struct range_record unnamed_range(uintptr_t domain)
{
    return (struct range_record){.domain = ranges_domain_of(domain), .text = "(payload)"};
}

static void mark(uintptr_t domain)
{
    struct range_record range = unnamed_range(domain);
    ranges_mark(&range);
}

static int push(uintptr_t domain, const struct nvtx_payload *payloads, size_t count)
{
    struct range_record range = unnamed_range(domain);
    ranges_push(&range);
    if (ranges_are_nccls(range.domain))
        collectives_push(range.text, count ? payloads : NULL);
    return NO_DEPTH_TRACKING;
}

static int pop(uintptr_t domain, const struct nvtx_payload *payloads, size_t count)
{
    if (ranges_are_nccls(ranges_domain_of(domain)))
        collectives_pop(count ? payloads : NULL);
    ranges_pop(ranges_domain_of(domain));
    return NO_DEPTH_TRACKING;
}

static uint64_t start(uintptr_t domain)
{
    struct range_record range = unnamed_range(domain);
    return ranges_start(&range);
}

static void stop(uintptr_t domain, uint64_t id)
{
    (void)domain;
    ranges_stop(id);
}

// NVTX disables every slot that is left alone, so other extensions need nothing.
EXPORTED int InitializeInjectionNvtxExtension(const struct extension *extension);
int InitializeInjectionNvtxExtension(const struct extension *extension)
{
    static void *const functions[] = {mark, push, pop, start, stop};
    if (extension->module == PAYLOAD_MODULE && extension->segment_count > 0 &&
        extension->segments[0].slot_count >= FIRST_SLOT + COUNT_OF(functions))
        memcpy(extension->segments[0].slots + FIRST_SLOT, functions, sizeof functions);
    return true;
}
