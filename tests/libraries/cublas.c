// Stands in for one of NVIDIA's libraries, whose handles each hold a workspace.
#include "../sim/driver.h"

int cublasCreate_v2(CUdeviceptr *handle);

int cublasCreate_v2(CUdeviceptr *handle)
{
    return cuMemAlloc_v2(handle, 8192) != SUCCESS;
}
