// Keeps the last minutes' floors in the pool, so that `top` can judge growth without the trace.
#include "base/os/backing.h"
#include "encode/encoder.h"

#define WIDEST_NS (4 * NS_PER_SECOND)

static void set(struct trend *trend, bool *is_provided, uint64_t time_ns, uint64_t value)
{
    if (!*is_provided)
        backing_provide(trend, sizeof *trend);
    *is_provided = true;
    if (trend->last < TREND_BUCKETS)
        trend_set(trend, time_ns, value, WIDEST_NS);
}

void trends_take_change(struct encoder *encoder, site_id id, struct site_view *view,
                        uint64_t time_ns)
{
    struct memory_log *log = &encoder->pool->memory;
    struct site_key site = log->sites[id].key;
    if (site.kind != KIND_tensor || site.device >= MAX_DEVICES)
        return;
    struct device_view *device = &encoder->memory.devices[site.device];
    set(&log->tensor_trends[site.device], &device->has_trend, time_ns,
        (uint64_t)device->counters[KIND_tensor].value);
    if (id < TRENDED_SITES)
        set(&log->site_trends[id], &view->has_trend, time_ns, site_view_live_bytes(view));
}

static void state(struct encoder *encoder, uint32_t field, size_t number, const struct trend *trend)
{
    if (!trend->width_ns || !trend->value)
        return;
    struct nested_packet packet = ledger_packet_open(&encoder->events.packets, LEDGER_TREND);
    proto_put_varint(packet.out, field, number);
    proto_put_bytes(packet.out, TREND_STRUCTURE, trend, sizeof *trend);
    nested_packet_close(&encoder->events.packets, packet);
}

void encode_memory_trends(struct encoder *encoder)
{
    const struct memory_log *log = &encoder->pool->memory;
    for (size_t id = 1; id <= atomic_load(&log->site_count) && id < TRENDED_SITES; id++)
        state(encoder, TREND_SITE, id, &log->site_trends[id]);
    for (size_t device = 0; device < MAX_DEVICES; device++)
        state(encoder, TREND_DEVICE, device, &log->tensor_trends[device]);
}
