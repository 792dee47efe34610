// Not a driver, but it uses one of the driver's names.
int cuInit(int flags);

int cuInit(int flags)
{
    return 1234 + flags;
}
