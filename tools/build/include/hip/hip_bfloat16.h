// HIP's older bfloat16, which computes as a float does and rounds each result.

// rocPRIM includes this header before all its code, and after its first macro.
#ifdef BEGIN_ROCPRIM_NAMESPACE
#include <hipkiln/rocprim.h>
#endif

#ifndef HIPKILN_BFLOAT16_H
#define HIPKILN_BFLOAT16_H

// It has the GPU's instructions for the format, which must be known before its first use.
#include <hip/hip_bf16.h>

struct hip_bfloat16 {
    uint16_t data;
    enum truncate_t { truncate };

    hip_bfloat16() = default;
    HIPKILN_SMALL explicit hip_bfloat16(float x) : data(hipkiln::Format<8, 7>::nearest(x)) {}
    HIPKILN_SMALL explicit hip_bfloat16(float x, truncate_t) : data(hipkiln::Format<8, 7>::narrow(x, hipkiln::Rounding::rz)) {}
    HIPKILN_SMALL operator float() const { return hipkiln::Format<8, 7>::widen(data); }
    HIPKILN_SMALL hip_bfloat16 &operator=(const float &x) { return *this = hip_bfloat16(x); }
    static HIPKILN_SMALL hip_bfloat16 round_to_bfloat16(float x) { return hip_bfloat16(x); }
    static HIPKILN_SMALL hip_bfloat16 round_to_bfloat16(float x, truncate_t) { return hip_bfloat16(x, truncate); }
};

#define HIPKILN_OPERATOR(op)                                                                       \
    HIPKILN_SMALL hip_bfloat16 operator op(hip_bfloat16 a, hip_bfloat16 b) { return hip_bfloat16(float(a) op float(b)); } \
    HIPKILN_SMALL hip_bfloat16 &operator op##=(hip_bfloat16 &a, hip_bfloat16 b) { return a = a op b; }
HIPKILN_OPERATOR(+) HIPKILN_OPERATOR(-) HIPKILN_OPERATOR(*) HIPKILN_OPERATOR(/)
#undef HIPKILN_OPERATOR

#define HIPKILN_OPERATOR(op)                                                                       \
    HIPKILN_SMALL hip_bfloat16 operator op(hip_bfloat16 a) { return hip_bfloat16(op float(a)); }   \
    HIPKILN_SMALL hip_bfloat16 &operator op##op(hip_bfloat16 &a) { return a = float(a) op 1; }     \
    HIPKILN_SMALL hip_bfloat16 operator op##op(hip_bfloat16 &a, int) { hip_bfloat16 old = a; return op##op a, old; }
HIPKILN_OPERATOR(+) HIPKILN_OPERATOR(-)
#undef HIPKILN_OPERATOR

// As in HIP, these two hold for NaN. The other comparisons are float's.
HIPKILN_SMALL bool operator<=(hip_bfloat16 a, hip_bfloat16 b) { return !(float(a) > float(b)); }
HIPKILN_SMALL bool operator>=(hip_bfloat16 a, hip_bfloat16 b) { return !(float(a) < float(b)); }

#endif
