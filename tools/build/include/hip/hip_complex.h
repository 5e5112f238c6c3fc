// HIP's complex numbers, which are pairs.
#pragma once

#include <hip/hip_runtime.h>

typedef float2 hipFloatComplex;
typedef float2 hipComplex;
typedef double2 hipDoubleComplex;

#define HIPKILN_BOTH __host__ __device__ inline
#define HIPKILN_COMPLEX(_Cp, _Tp, f)                                                               \
    HIPKILN_BOTH _Cp make_##_Cp(_Tp re, _Tp im) { return {re, im}; }             \
    HIPKILN_BOTH _Tp hipCreal##f(_Cp z) { return z.x; }                                            \
    HIPKILN_BOTH _Tp hipCimag##f(_Cp z) { return z.y; }                                            \
    HIPKILN_BOTH _Cp hipConj##f(_Cp z) { return {z.x, -z.y}; }                                     \
    HIPKILN_BOTH _Tp hipCsqabs##f(_Cp z) { return z.x * z.x + z.y * z.y; }                         \
    HIPKILN_BOTH _Tp hipCabs##f(_Cp z) { return __builtin_sqrt##f(hipCsqabs##f(z)); }              \
    HIPKILN_BOTH _Cp hipCadd##f(_Cp a, _Cp b) { return {a.x + b.x, a.y + b.y}; }                   \
    HIPKILN_BOTH _Cp hipCsub##f(_Cp a, _Cp b) { return {a.x - b.x, a.y - b.y}; }                   \
    HIPKILN_BOTH _Cp hipCmul##f(_Cp a, _Cp b) { return {a.x * b.x - a.y * b.y, a.y * b.x + a.x * b.y}; } \
    HIPKILN_BOTH _Cp hipCfma##f(_Cp a, _Cp b, _Cp c) { return hipCadd##f(hipCmul##f(a, b), c); }   \
    HIPKILN_BOTH _Cp hipCdiv##f(_Cp a, _Cp b)                                                      \
    {                                                                                              \
        _Cp product = hipCmul##f(a, hipConj##f(b));                                                \
        return {product.x / hipCsqabs##f(b), product.y / hipCsqabs##f(b)};                         \
    }
HIPKILN_COMPLEX(hipFloatComplex, float, f)
HIPKILN_COMPLEX(hipDoubleComplex, double, )
#undef HIPKILN_COMPLEX

HIPKILN_BOTH hipComplex make_hipComplex(float re, float im) { return {re, im}; }
HIPKILN_BOTH hipFloatComplex hipComplexDoubleToFloat(hipDoubleComplex z) { return {z.x, z.y}; }
HIPKILN_BOTH hipDoubleComplex hipComplexFloatToDouble(hipFloatComplex z) { return {z.x, z.y}; }
#undef HIPKILN_BOTH
