#include <hip/hip_cooperative_groups.h>

extern "C" __global__ void mirror(unsigned *first, unsigned *second)
{
    first[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    second[blockIdx.x] = first[gridDim.x - 1 - blockIdx.x];
}
