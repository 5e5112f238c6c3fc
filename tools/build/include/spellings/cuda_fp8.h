// CUDA's two 8-bit floating-point types, which only store and convert. No instruction is used, as
// some AMD GPUs have other formats under these names.
#pragma once

#include "cuda_bf16.h"

enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
using __nv_fp8_storage_t = unsigned char;

// E4M3 has no infinity: its highest exponent holds numbers up to 448, and then NaN.
#define HIPKILN_TO_FP8(name, _Tp)                                                                  \
    HIPKILN_SMALL __nv_fp8_storage_t name(_Tp x, __nv_saturation_t saturation,                     \
                                          __nv_fp8_interpretation_t format)                        \
    {                                                                                              \
        bool over = saturation == __NV_NOSAT;                                                      \
        if (format == __NV_E4M3)                                                                   \
            return hipkiln::Format<4, 3>::narrow(x, hipkiln::Rounding::rn, 0x7e, 0x7e + over);     \
        return hipkiln::Format<5, 2>::narrow(x, hipkiln::Rounding::rn, 0x7b, 0x7b + over);         \
    }
HIPKILN_TO_FP8(__nv_cvt_float_to_fp8, float)
HIPKILN_TO_FP8(__nv_cvt_double_to_fp8, double)
#undef HIPKILN_TO_FP8

HIPKILN_SMALL __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x, __nv_fp8_interpretation_t format)
{
    if (format == __NV_E5M2)
        return {(unsigned short)(x << 8)};
    if ((x & 0x7f) == 0x7f)
        return {0x7fff};
    // With its fields in a half's places, the number is too small by the difference of the biases.
    return __ushort_as_half((x & 0x80) << 8 | (x & 0x7f) << 7) * __ushort_as_half(0x5c00);
}

#define HIPKILN_FP8(name, format)                                                                  \
    struct name {                                                                                  \
        __nv_fp8_storage_t __x;                                                                    \
        name() = default;                                                                          \
        HIPKILN_SMALL explicit name(double x) : __x(__nv_cvt_double_to_fp8(x, __NV_SATFINITE, format)) {} \
        /* Any other number fits a float, or is beyond the range anyway. */                        \
        template <class _Tp, class = decltype(float(_Tp()))>                                       \
        HIPKILN_SMALL explicit name(_Tp x) : __x(__nv_cvt_float_to_fp8(float(x), __NV_SATFINITE, format)) {} \
        HIPKILN_SMALL explicit operator __half() const { return __nv_cvt_fp8_to_halfraw(__x, format); } \
        HIPKILN_SMALL explicit operator float() const { return operator __half(); }                \
        HIPKILN_SMALL explicit operator double() const { return operator float(); }                \
        HIPKILN_SMALL explicit operator __nv_bfloat16() const { return operator float(); }         \
    };
HIPKILN_FP8(__nv_fp8_e4m3, __NV_E4M3)
HIPKILN_FP8(__nv_fp8_e5m2, __NV_E5M2)
#undef HIPKILN_FP8
