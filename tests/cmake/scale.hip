#include <hip/hip_runtime.h>

extern "C" __global__ void scale_kernel(int *values) { values[threadIdx.x] *= 2; }

#ifdef __HIP__
void scale(int *values, int count) { scale_kernel<<<1, count>>>(values); }
#endif
