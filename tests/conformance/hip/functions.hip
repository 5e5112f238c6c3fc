// HIP's functions on integers, its conversions and its rarer atomics. The rows are in the order of
// the tables in src/functions.rs.
#include <hip/hip_runtime.h>

#define ROWS(T, ...)                                                                               \
    T all[] = {__VA_ARGS__};                                                                       \
    for (unsigned k = 0; k < sizeof all / sizeof(T); k++)                                          \
        out[k * n + i] = all[k];

#define U(x) unsigned(x)

extern "C" __global__ void integers(const unsigned *in, unsigned *out, unsigned n)
{
    unsigned i = blockIdx.x * blockDim.x + hipThreadIdx_x;
    if (i >= n)
        return;
    unsigned a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
    unsigned long long ab = 1ull * a << 32 | b, bc = 1ull * b << 32 | c;
    ROWS(unsigned, __brev(a), U(__brevll(ab)), U(__mul24(a, b)), U(__umul24(a, b)), U(__mulhi(a, b)),
         U(__mul64hi(ab, bc)), U(__umul64hi(ab, bc)), __uhadd(a >> 1, b >> 1), __urhadd(a >> 1, b >> 1),
         __sad(int(a) >> 1, int(b) >> 1, c), __usad(a, b, c), __byte_perm(a, b, c & 0x7777),
         __funnelshift_l(a, b, c), __funnelshift_r(a, b, c), __funnelshift_lc(a, b, c & 63),
         __funnelshift_rc(a, b, c & 63), __bitextract_u32(a, b & 15, c & 15),
         __bitinsert_u32(a, b, c & 15, 9), U(__double2hiint(__hiloint2double(a >> 2, b))),
         U(__double2loint(__hiloint2double(a >> 2, b))))
}

#define MODES(name, x) double(name##_rn(x)), double(name##_rz(x)), double(name##_rd(x)), double(name##_ru(x))

// Each number is below 2^31 in size.
extern "C" __global__ void conversions(const double *in, double *out, unsigned n)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    double x = in[i];
    ROWS(double, MODES(__double2int, x), MODES(__double2ull, fabs(x)), MODES(__float2ll, float(x)),
         MODES(__float2uint, fabsf(float(x))), MODES(__double2float, x), MODES(__int2float, int(x)),
         MODES(__ull2float, (unsigned long long)(fabs(x) * 0x1p33)))
}

extern "C" __global__ void counters(unsigned *whole, float *real)
{
    atomicInc(whole, 6u);
    atomicDec(whole + 1, 6u);
    atomicAdd_system(whole + 2, 3u);
    atomicMax_system(whole + 3, threadIdx.x);
    unsafeAtomicAdd(real, 0.5f);
    atomicSub(real + 1, 2.f);
    if (atomicCAS(real + 2, 0.f, 7.f) == 0)
        atomicAdd(whole + 4, 1u);
#ifndef __AMDGPU__
    // No thread prints, but the driver must find the function.
    if (atomicAdd(whole + 4, 0u) > 1)
        printf("thread %u has seen two winners\n", threadIdx.x);
#endif
}

extern "C" __global__ void lanes(unsigned long long *out)
{
    unsigned i = threadIdx.x, n = blockDim.x;
#if defined(HIP_VERSION_MAJOR) && HIP_VERSION_MAJOR < 7
    // HIP has these by default only from 7.0 on.
    unsigned long long same = 0;
    unsigned sum = 0, least = ~0u;
    for (int lane = 0; lane < warpSize; lane++) {
        unsigned other = __shfl(i, lane);
        same |= 1ull * (other % 3 == i % 3) << lane, sum += other, least = min(least, other ^ 70);
    }
#else
    unsigned long long same = __match_any(i % 3), wave = __ballot(1);
    unsigned sum = __reduce_add_sync(wave, i), least = __reduce_min_sync(wave, i ^ 70);
#endif
    ROWS(unsigned long long, same, sum, least, __lanemask_eq())
}
