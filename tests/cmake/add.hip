#include <hip/hip_runtime.h>

extern "C" __global__ void add_kernel(int *values) { values[threadIdx.x] += 10; }

#ifdef __HIP__
void add(int *values, int count) { add_kernel<<<1, count>>>(values); }
#endif
