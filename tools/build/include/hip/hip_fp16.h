// Half precision, with HIP's names and layouts: see docs/reference/portable-hip.md.
#pragma once

#include <hipkiln/float_format.h>

#define HIPKILN_FORMAT hipkiln::Format<5, 10>

#ifdef __NVPTX__
HIPKILN_PTX_CONVERT(float, "f", widen, unsigned short, "h", "cvt.f32.f16")
HIPKILN_PTX_CONVERT(unsigned short, "h", nearest, float, "f", "cvt.rn.f16.f32")
HIPKILN_PTX_CONVERT(unsigned short, "h", nearest, double, "d", "cvt.rn.f16.f64")
#if __CUDA_ARCH__ >= 530
HIPKILN_PTX_ARITHMETIC(add, "f16")
HIPKILN_PTX_ARITHMETIC(sub, "f16")
HIPKILN_PTX_ARITHMETIC(mul, "f16")
HIPKILN_PTX_FMA(unsigned short, "h", fma, "fma.rn.f16")
HIPKILN_PTX_FMA(unsigned, "r", fma2, "fma.rn.f16x2")
#endif
#if __CUDA_ARCH__ >= 700
HIPKILN_PTX_ATOMIC(unsigned short, "h", atomic_add, "atom.add.noftz.f16")
HIPKILN_PTX_ATOMIC(unsigned, "r", atomic_add2, "atom.add.noftz.f16x2")
#endif
#if __CUDA_ARCH__ >= 800
HIPKILN_PTX_BINARY(unsigned short, "h", smaller, "min.f16")
HIPKILN_PTX_BINARY(unsigned short, "h", larger, "max.f16")
#endif

#elif defined(__AMDGPU__)
// An AMD GPU gets this header with CUDA's spellings. Given these conversions, the compiler does
// the arithmetic between them in half precision.
#define HIPKILN_NATIVE(bits) __builtin_bit_cast(_Float16, bits)
template <> HIPKILN_SMALL float HIPKILN_FORMAT::widen(Bits a) { return HIPKILN_NATIVE(a); }
template <> HIPKILN_SMALL unsigned short HIPKILN_FORMAT::nearest(float x)
{
    return __builtin_bit_cast(Bits, _Float16(x));
}
template <> HIPKILN_SMALL unsigned short HIPKILN_FORMAT::fma(Bits a, Bits b, Bits c)
{
    return __builtin_bit_cast(Bits, __builtin_fmaf16(HIPKILN_NATIVE(a), HIPKILN_NATIVE(b), HIPKILN_NATIVE(c)));
}
#undef HIPKILN_NATIVE
#endif

struct alignas(2) __half_raw {
    unsigned short x;
};
struct alignas(4) __half2_raw {
    unsigned short x, y;
};

#define HIPKILN_ONE __half
#define HIPKILN_TWO __half2
#define HIPKILN_RAW __half_raw
#define HIPKILN_RAW2 __half2_raw
#define HIPKILN_NAME(before, after) before##half##after
#include <hipkiln/half_type.h>

HIPKILN_SMALL __half2 __half2half2(__half a) { return {a, a}; }

template <class = void> static __device__ inline float amd_mixed_dot(__half2 a, __half2 b, float start, bool saturates)
{
    float sum = fmaf(a.y, b.y, fmaf(a.x, b.x, start));
    return saturates ? __saturatef(sum) : sum;
}

#ifndef HIP_NO_HALF
using half = __half;
using half2 = __half2;
#endif
