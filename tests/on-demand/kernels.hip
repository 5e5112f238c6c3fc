// Kernels that can be generated apart. Each stores its number, and so does its twin.
#include <hip/hip_runtime.h>

template <int N> __global__ void numbered(int *out) { *out = N; }

extern "C" void launch_first(int *out, hipStream_t stream) { numbered<0><<<1, 1, 0, stream>>>(out); }

extern "C" const void *kernel(int number) {
    static void (*const all[])(int *) = {numbered<0>, numbered<1>, numbered<2>, numbered<3>,
                                         numbered<4>, numbered<5>, numbered<6>, numbered<7>};
    return (const void *)all[number];
}
