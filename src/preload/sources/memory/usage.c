#include "preload/sources/memory/usage.h"

#include "preload/budget/budget.h"
#include "preload/driver/driver.h"
#include "preload/sources/kernel_names/kernel_names.h"
#include "preload/sources/memory/contexts.h"

#define ROUTINE_PERIOD_NS (100 * NS_PER_MS)
#define LONGEST_PERIOD_NS (10 * NS_PER_SECOND)

// The high half counts the changes that began, and the low half those in flight.
static _Atomic uint64_t changes;
#define CHANGE_BEGINS ((UINT64_C(1) << 32) + 1)

static struct allowance allowance;
static _Atomic uint64_t routine_due_ns[DEVICE_NONE + 1];
static _Atomic uint64_t paid_at_work_ns, overdue_ns;
static THREAD_LOCAL uint8_t last_device;

static void take_reading(uint8_t device)
{
    uint64_t start_ns = clock_now_ns();
    uint64_t seen = atomic_load(&changes);
    if (device == DEVICE_NONE || (uint32_t)seen || allowance_is_spent(&allowance, start_ns))
        return;
    size_t available = 0, capacity = 0;
    bool is_read = DRIVER(cuMemGetInfo_v2, &available, &capacity) == CUDA_SUCCESS;
    budget_charge_apart(COST_OF_MEMORY, &allowance, start_ns);
    uint64_t end_ns = clock_now_ns();
    atomic_store(&paid_at_work_ns, budget_worked_ns() + (end_ns - start_ns) * ALLOWANCE_ONE_IN);
    atomic_store(&overdue_ns, end_ns + LONGEST_PERIOD_NS);
    atomic_store(&routine_due_ns[device], end_ns + ROUTINE_PERIOD_NS);
    ledger_lock();
    if (is_read && available <= capacity && atomic_load(&changes) == seen)
        accounts_remark(&ledger.accounts, (struct log_entry){.bytes = capacity - available,
                                                             .detail = capacity,
                                                             .kind = ENTRY_READING,
                                                             .device = device});
    ledger_unlock();
}

void usage_read_now(void)
{
    take_reading(contexts_current().device);
}

// A thread rarely changes its device, so it asks which one it has only when a reading may be due.
static void read_if_due(void)
{
    uint64_t now_ns = clock_now_ns();
    if (now_ns < atomic_load(&routine_due_ns[last_device]))
        return;
    last_device = contexts_current().device;
    if (now_ns < atomic_load(&routine_due_ns[last_device]))
        return;
    atomic_store(&routine_due_ns[last_device], now_ns + ROUTINE_PERIOD_NS);
    take_reading(last_device);
}

void usage_before_change(struct observed_call *observed)
{
    (void)observed;
    atomic_fetch_add(&changes, CHANGE_BEGINS);
}

void usage_after_change(struct observed_call *observed)
{
    atomic_fetch_sub(&changes, 1);
    if (observed->call.succeeded)
        read_if_due();
}

// A reading can take as long as a request, so it is work that pays for these, and not a pause.
void usage_before_wait(struct observed_call *observed)
{
    (void)observed;
    if (budget_worked_ns() >= atomic_load(&paid_at_work_ns) ||
        clock_now_ns() >= atomic_load(&overdue_ns))
        read_if_due();
}

void usage_suspect(uint16_t call, name_id kernel, uint8_t device)
{
    uint8_t current = contexts_current().device;
    device = device == DEVICE_NONE ? current : device;
    if (device == DEVICE_NONE)
        return;
    ledger_lock();
    accounts_remark(&ledger.accounts,
                    (struct log_entry){
                        .subject = kernel, .call = call, .kind = ENTRY_SUSPECT, .device = device});
    ledger_unlock();
    if (device == current)
        take_reading(device);
}

// cuBLAS asks for the same functions at every step, and only the first time can load one.
static bool is_first_request(uint64_t handle, name_id kernel)
{
    static _Atomic uint64_t recent[256];
    uint64_t key = hash_integer(handle + kernel);
    return atomic_exchange(&recent[key % COUNT_OF(recent)], key) != key;
}

void usage_after_suspect(struct observed_call *observed)
{
    if (!observed->call.succeeded)
        return;
    enum api_id call = observed_function(observed);
    uint64_t handle = call == API_cuModuleGetFunction || call == API_cuKernelGetFunction
                          ? observed_value(observed, 0)
                          : 0;
    name_id kernel = handle ? kernel_name(handle, false) : kernel_name_of_call(&observed->call);
    if (call != API_cuKernelGetFunction || is_first_request(handle, kernel))
        usage_suspect(call, kernel, DEVICE_NONE);
}
