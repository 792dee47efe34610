#include "preload/sources/pools/pins.h"

#include "base/buffer.h"
#include "preload/budget/budget.h"

struct piece {
    uint64_t start, bytes;
    stack_id stack;
    bool is_segment;
};

struct pin {
    stack_id stack;
    uint64_t free_bytes, own_bytes;
};

struct pins {
    struct buffer each;
    struct map positions;
    uint64_t largest_gap;
};

static void gather(uint8_t device, struct buffer *pieces)
{
    ledger_lock();
    for (object_id id = 1; id <= ledger.objects.last_used; id++) {
        const struct object *object = ledger_at(id);
        if (!object->is_live || object->device != device || !object->site)
            continue;
        const struct site *site = &ledger.accounts.log->sites[object->site];
        bool is_segment = object->kind == KIND_device && atomic_load(&site->is_cache);
        struct piece piece = {object->key, object->bytes, site->key.stack, is_segment};
        if (is_segment || object->kind == KIND_tensor)
            buffer_append(pieces, &piece, sizeof piece);
    }
    ledger_unlock();
}

static int compare_pieces(const void *a, const void *b)
{
    const struct piece *first = a, *second = b;
    return compare_u64(first->start, second->start) ?: second->is_segment - first->is_segment;
}

static int compare_pins(const void *a, const void *b)
{
    return compare_u64(((const struct pin *)b)->free_bytes, ((const struct pin *)a)->free_bytes);
}

static void add_pin(struct pins *pins, struct pin part)
{
    uint64_t position = map_get(&pins->positions, part.stack);
    if (position) {
        struct pin *pin = &BUFFER_ITEMS(&pins->each, struct pin)[position - 1];
        pin->free_bytes += part.free_bytes;
        pin->own_bytes += part.own_bytes;
        return;
    }
    buffer_append(&pins->each, &part, sizeof part);
    if (!pins->each.failed)
        map_put(&pins->positions, part.stack, BUFFER_COUNT(&pins->each, struct pin));
}

// Any one block keeps the whole segment, so its blocks share its free bytes equally.
static void weigh_segment(struct pins *pins, const struct piece *segment, const struct piece *end)
{
    uint64_t at = segment->start, limit = at + segment->bytes, free_bytes = segment->bytes;
    const struct piece *block = segment + 1;
    for (; block < end && !block->is_segment && block->start < limit; block++) {
        pins->largest_gap = max_u64(pins->largest_gap, block->start - min_u64(at, block->start));
        free_bytes -= min_u64(free_bytes, block->bytes);
        at = block->start + block->bytes;
    }
    pins->largest_gap = max_u64(pins->largest_gap, limit - min_u64(at, limit));
    for (uint64_t left = (uint64_t)(block - segment) - 1; left && free_bytes; left--) {
        add_pin(pins, (struct pin){segment[left].stack, free_bytes / left, segment[left].bytes});
        free_bytes -= free_bytes / left;
    }
}

static void post(const struct buffer *pins, uint8_t device)
{
    ledger_lock();
    for (size_t i = 0; i < BUFFER_COUNT(pins, struct pin) && i < MAX_PINS; i++) {
        const struct pin *pin = &BUFFER_ITEMS(pins, struct pin)[i];
        ledger_report((struct site_key){pin->stack, NO_CALL, KIND_pinning, .device = device},
                      pin->free_bytes, pin->own_bytes);
    }
    ledger_unlock();
}

uint64_t pins_report(uint8_t device)
{
    // A program that searches for what fits may run out of memory very often.
    static struct allowance allowance;
    uint64_t start_ns = clock_now_ns();
    if (allowance_is_spent(&allowance, start_ns))
        return 0;
    struct buffer pieces = {0};
    struct pins pins = {0};
    bool has_segments = false;
    gather(device, &pieces);
    BUFFER_SORT(&pieces, struct piece, compare_pieces);
    BUFFER_FOR_EACH(const struct piece, piece, &pieces) {
        has_segments |= piece->is_segment;
        if (piece->is_segment)
            weigh_segment(&pins, piece, (const struct piece *)(pieces.data + pieces.size));
    }
    bool is_known = has_segments && !pieces.failed && !pins.each.failed;
    BUFFER_SORT(&pins.each, struct pin, compare_pins);
    if (is_known)
        post(&pins.each, device);
    buffer_free(&pieces);
    buffer_free(&pins.each);
    map_free(&pins.positions);
    budget_charge_apart(COST_OF_MEMORY, &allowance, start_ns);
    return is_known ? pins.largest_gap + 1 : 0;
}
