// CUDA's spellings. The rows are in the order of the tables in src/halves.rs.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#define MASKS warp_masks
#include "../hip/masks.hip"

#define ROWS(...)                                                                                  \
    float all[] = {__VA_ARGS__};                                                                   \
    for (unsigned k = 0; k < sizeof all / sizeof(float); k++)                                      \
        out[k * n + i] = all[k];

#define KERNELS(T, Pair, name)                                                                     \
    extern "C" __global__ void arithmetic_##name(const T *in, float *out, unsigned n)              \
    {                                                                                              \
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;                                        \
        if (i >= n)                                                                                \
            return;                                                                                \
        T a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];                                     \
        Pair ab(a, b), bc(b, c), ca(c, a);                                                         \
        ROWS(a * b + c, __hfma(a, b, c), __hfma2(ca, ab, bc).y, (ab - bc).x, (ab / bc).y,          \
             __hmax(a, b), __hmin(a, b), __hmax_nan(a, b), __hadd_sat(a, b), hsqrt(a),             \
             float(__hne(a, b) + 2 * (a != b) + 4 * (a <= b) + 8 * (ab > bc) + 16 * __hisinf(a)),  \
             float(__##name##2int_rn(a)), float(__##name##2ushort_ru(a)), float(int(a)),           \
             hexp(a), hlog2(a))                                                                    \
    }                                                                                              \
    extern "C" __global__ void convert_##name(const double *in, float *out, unsigned n)            \
    {                                                                                              \
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;                                        \
        if (i >= n)                                                                                \
            return;                                                                                \
        double x = in[i];                                                                          \
        long long whole = fabs(x) < 0x1p62 ? (long long)x : 0;                                     \
        ROWS(__double2##name(x), __float2##name(x), __float2##name##_rz(x), __float2##name##_rd(x), \
             __float2##name##_ru(x), T(whole + 1))                                                 \
    }                                                                                              \
    extern "C" __global__ void count_##name(T *counts, T step)                                     \
    {                                                                                              \
        T mine = __shfl_xor_sync(0xffffffff, T(threadIdx.x % 2), 1);                               \
        atomicAdd(counts + threadIdx.x % 2, mine + step);                                          \
        atomicAdd((Pair *)counts + 1, Pair(step, mine));                                           \
    }
KERNELS(half, half2, half)
KERNELS(__nv_bfloat16, __nv_bfloat162, bfloat16)

extern "C" __global__ void eighths(const double *in, float *out, unsigned n)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    ROWS(float(__nv_fp8_e4m3(in[i])), float(__nv_fp8_e5m2(in[i])), float(__nv_fp8_e4m3(float(in[i]))))
}

extern "C" __global__ void bytes(int a, int b, int *out)
{
    out[0] = __dp4a(a, b, 7);
    out[1] = __dp4a(unsigned(a), unsigned(b), 7u);
    out[2] = __vsubss4(a, b);
    out[3] = a;
    out[4] = atomicCAS((unsigned short *)&out[3] + 1, (unsigned short)(a >> 16), (unsigned short)5);
    out[5] = min(threadIdx.x + 9, blockDim.x) + min(unsigned(b), -1) - b;
}

extern "C" __global__ void traps() { __trap(); }
