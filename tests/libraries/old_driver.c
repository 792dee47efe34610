// A driver with a single function.
int cuInit(unsigned flags);

int cuInit(unsigned flags)
{
    return (int)flags;
}
