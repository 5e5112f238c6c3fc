// Half precision and bfloat16, as far as every release of HIP has them and rounds them alike.
// The rows are in the order of the tables in src/halves.rs.
#include <hip/hip_runtime.h>

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

__device__ inline float wide(__half a) { return __half2float(a); }
__device__ inline float wide(__hip_bfloat16 a) { return __bfloat162float(a); }
__device__ inline void set(__half &a, float x) { a = __float2half(x); }
__device__ inline void set(__hip_bfloat16 &a, float x) { a = __float2bfloat16(x); }

template <class T, class Pair> __global__ void basics(const T *in, float *out, unsigned n)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    T a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2], third;
    set(third, wide(a) / 3);
    Pair sum = __hadd2(Pair{a, b}, Pair{b, c}), product = __hmul2(Pair{a, b}, Pair{b, c});
    float all[] = {wide(a),
                   wide(third),
                   wide(__hadd(a, b)),
                   wide(__hsub(a, b)),
                   wide(__hmul(a, b)),
                   wide(__hdiv(a, b)),
                   wide(__hneg(a)),
                   wide(__habs(a)),
                   wide(hfloor(a)),
                   wide(hrint(a)),
                   __low2float(sum),
                   __high2float(product),
                   float(__heq(a, b) + 2 * __hlt(a, b) + 4 * __hgeu(a, b) + 8 * __hisnan(a))};
    for (unsigned k = 0; k < sizeof all / sizeof(float); k++)
        out[k * n + i] = all[k];
}
template __global__ void basics<__half, __half2>(const __half *, float *, unsigned);
template __global__ void basics<__hip_bfloat16, __hip_bfloat162>(const __hip_bfloat16 *, float *,
                                                                 unsigned);

__global__ void by_value(char, __half a, __half2 b, __half2 *out)
{
    __half2 mine = b * __halves2half2(a, __float2half(threadIdx.x));
    out[threadIdx.x] = __shfl_xor(mine, 1);
}
