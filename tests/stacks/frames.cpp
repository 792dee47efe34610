// Leaks from frames that are hard to unwind or to name. Each leak has a size of its own.
extern "C" {
#include "../sim/driver.h"
}

#include <alloca.h>
#include <dlfcn.h>
#include <thread>
#include <ucontext.h>

#define OWN_FRAME __attribute__((noinline))
// Keeps the call before it from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")

static CUcontext context;
static volatile int unknown = 1;

static inline __attribute__((always_inline)) void inlined(size_t size)
{
    CUdeviceptr pointer;
    cuMemAlloc_v2(&pointer, size); // call
}

namespace app
{
template <int size> OWN_FRAME void load()
{
    inlined(size); // inlined here
    STAY();
}
} // namespace app

OWN_FRAME static void realigned()
{
    alignas(256) volatile char aligned[256];
    auto *sized = static_cast<volatile char *>(alloca(4096 * unknown));
    aligned[0] = sized[0] = 0;
    app::load<2>();
    aligned[1] = aligned[0];
}

OWN_FRAME static void large()
{
    volatile char room[1 << 20];
    room[unknown] = 0;
    realigned();
    room[0] = room[unknown];
}

OWN_FRAME static void recurse(int depth)
{
    depth ? recurse(depth - 1) : app::load<3>();
    STAY();
}

static void on_coroutine()
{
    app::load<4>();
    STAY();
}

// The two plugins differ only in their names, and get the same addresses.
OWN_FRAME static void through_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    reinterpret_cast<void (*)(void (*)())>(dlsym(plugin, "relay"))(app::load<6>);
    dlclose(plugin);
}

int main(int count, char **arguments)
{
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    app::load<1>(); // from main
    large();
    recurse(2000 * unknown);

    static char stack[64 * 1024];
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = {stack, 0, sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, on_coroutine, 0);
    swapcontext(&outer, &inner);

    std::thread([] {
        cuCtxSetCurrent(context);
        app::load<5>(); // from lambda
        STAY();
    }).join();
    for (int i = 1; i < count; i++)
        through_plugin(arguments[i]);
}
