// bfloat16, with HIP's names and layouts: see docs/reference/portable-hip.md.
#pragma once

#include <hipkiln/float_format.h>

#define HIPKILN_FORMAT hipkiln::Format<8, 7>

#if defined(__NVPTX__) && __CUDA_ARCH__ >= 800
HIPKILN_PTX_CONVERT(unsigned short, "h", nearest, float, "f", "cvt.rn.bf16.f32")
HIPKILN_PTX_FMA(unsigned short, "h", fma, "fma.rn.bf16")
HIPKILN_PTX_FMA(unsigned, "r", fma2, "fma.rn.bf16x2")
HIPKILN_PTX_BINARY(unsigned short, "h", smaller, "min.bf16")
HIPKILN_PTX_BINARY(unsigned short, "h", larger, "max.bf16")
#if __CUDA_ARCH__ >= 900
HIPKILN_PTX_CONVERT(unsigned short, "h", nearest, double, "d", "cvt.rn.bf16.f64")
HIPKILN_PTX_ARITHMETIC(add, "bf16")
HIPKILN_PTX_ARITHMETIC(sub, "bf16")
HIPKILN_PTX_ARITHMETIC(mul, "bf16")
HIPKILN_PTX_ATOMIC(unsigned short, "h", atomic_add, "atom.add.noftz.bf16")
HIPKILN_PTX_ATOMIC(unsigned, "r", atomic_add2, "atom.add.noftz.bf16x2")
#endif
#endif

struct alignas(2) __hip_bfloat16_raw {
    unsigned short x;
};
struct alignas(4) __hip_bfloat162_raw {
    unsigned short x, y;
};

#define HIPKILN_ONE __hip_bfloat16
#define HIPKILN_TWO __hip_bfloat162
#define HIPKILN_RAW __hip_bfloat16_raw
#define HIPKILN_RAW2 __hip_bfloat162_raw
#define HIPKILN_NAME(before, after) before##bfloat16##after
#include <hipkiln/half_type.h>

HIPKILN_SMALL __hip_bfloat162 __bfloat162bfloat162(__hip_bfloat16 a) { return {a, a}; }
