// Each range has one roundest address: the one that ends in the most zero bits. Any address in the
// range gives that one when it is rounded up or down to some power of two. So a hash map will do.
#include "preload/ledger/spans.h"

#include "preload/ledger/ledger.h"
#include "preload/session/session.h"

enum {
    ADDRESS_BITS = 57
};

static bool has_addresses(const struct object *object)
{
    return session_settings()->args == ARGS_KERNEL && object->bytes && object->key &&
           (objects_key_space(object->kind) == KIND_device || object->kind == KIND_mapping ||
            (object->kind == KIND_tensor && session_settings()->tensors == TENSORS_ON));
}

static uint64_t key_for(uint64_t roundest, bool is_tensor)
{
    return roundest << 1 | is_tensor;
}

static uint64_t key_of(const struct object *object)
{
    uint64_t last = object->key + object->bytes - 1;
    int bits = 63 - __builtin_clzll((object->key - 1) ^ last);
    return key_for(last >> bits << bits, object->kind == KIND_tensor);
}

void spans_add(object_id id)
{
    if (has_addresses(ledger_at(id)))
        map_put(&ledger.spans, key_of(ledger_at(id)), id);
}

void spans_remove(object_id id)
{
    if (has_addresses(ledger_at(id)) && map_get(&ledger.spans, key_of(ledger_at(id))) == id)
        map_remove(&ledger.spans, key_of(ledger_at(id)));
}

static object_id holder_at(uint64_t key, uint64_t address)
{
    object_id id = (object_id)map_get(&ledger.spans, key);
    return id && address - ledger_at(id)->key < ledger_at(id)->bytes ? id : 0;
}

static object_id find(uint64_t address, bool is_tensor)
{
    object_id id = 0;
    for (int bits = 0; bits < ADDRESS_BITS && !id; bits++) {
        uint64_t below = address >> bits << bits, above = below + (UINT64_C(1) << bits);
        id = holder_at(key_for(address >> bits & 1 ? below : above, is_tensor), address);
    }
    return id;
}

object_id spans_find(uint64_t address)
{
    return (session_settings()->tensors == TENSORS_ON ? find(address, true) : 0)
               ?: find(address, false);
}
