#include <hip/hip_runtime.h>

// The smallest operation of a tensor library, for the benchmarks.
extern "C" __global__ void add_one(const float *x, float *y, unsigned n)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = x[i] + 1;
}
