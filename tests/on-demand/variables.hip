// Kernels that share a variable of which the host knows nothing, and one that the host writes.
#include <hip/hip_runtime.h>

static __device__ int kept;
__global__ void keep(int *value) { kept = *value; }
__global__ void recall(int *value) { *value = kept; }

#ifdef HOST_WRITES
__constant__ int given;
__global__ void take(int *value) { *value = given; }
#endif

extern "C" void through_variable(int *from, int *to) {
#ifdef HOST_WRITES
    int value = 42;
    (void)hipMemcpyToSymbol(HIP_SYMBOL(given), &value, sizeof value);
    take<<<1, 1>>>(from);
#endif
    keep<<<1, 1>>>(from);
    recall<<<1, 1>>>(to);
}
