// A profiler that is linked with CUPTI, as PyTorch's is.
int cuptiSubscribe(void **subscriber, void (*callback)(void), void *data);
int start_profiling(void);

static void ignore_call(void)
{
}

int start_profiling(void)
{
    void *subscriber;
    return cuptiSubscribe(&subscriber, ignore_call, 0);
}
