#include <hip/hip_runtime.h>

__constant__ int steps[4] = {1, 2, 3, 4};
__device__ int total = 100;

extern "C" __global__ void climb() { atomicAdd(&total, steps[threadIdx.x]); }
