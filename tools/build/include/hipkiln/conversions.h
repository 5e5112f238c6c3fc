// Conversions between integers, `float` and `double`, each with its way of rounding.
#pragma once

#include <hipkiln/rounding.h>

namespace hipkiln {

// Takes the nearest number, and steps to its neighbour if it lies on the wrong side.
template <class _Real, class _Bits, class _Tp> HIPKILN_INLINE _Real to_real(_Tp exact, Rounding how)
{
    _Real near = _Real(exact);
    constexpr bool is_integer = _Tp(0.5) == 0;
    // The largest integers round to a power of two that their type lacks.
    bool is_beyond = is_integer && near >= (sizeof exact == 8 ? 0x1p63 : 0x1p31) * (_Tp(-1) < 1 ? 1 : 2);
    bool is_above = is_beyond || _Tp(near) > exact, is_below = !is_beyond && _Tp(near) < exact;
    bool negative = !(exact > 0) && exact != 0;
    bool too_large = negative ? is_below : is_above, too_small = negative ? is_above : is_below;
    bool away = how == (negative ? Rounding::rd : Rounding::ru);
    int step = how == Rounding::rn ? 0 : away ? too_small : -too_large;
    return __builtin_bit_cast(_Real, _Bits(__builtin_bit_cast(_Bits, near) + step));
}

} // namespace hipkiln

#define HIPKILN_REAL(name, _Tp, _Real, _Bits, how)                                                 \
    HIPKILN_SPARE _Real __##name##2##_Real##_##how(_Tp n)                                          \
    {                                                                                              \
        return hipkiln::to_real<_Real, _Bits>(n, hipkiln::Rounding::how);                          \
    }
#define HIPKILN_BOTH_WAYS(name, _Tp, _Real, _Bits, how)                                            \
    HIPKILN_REAL(name, _Tp, _Real, _Bits, how)                                                     \
    HIPKILN_SPARE _Tp __##_Real##2##name##_##how(_Real x)                                          \
    {                                                                                              \
        return hipkiln::to_integer<_Tp>(x, hipkiln::Rounding::how);                                \
    }
#define HIPKILN_INTEGER(name, _Tp, how)                                                            \
    HIPKILN_BOTH_WAYS(name, _Tp, float, uint32_t, how) HIPKILN_BOTH_WAYS(name, _Tp, double, uint64_t, how)
#define HIPKILN_CONVERSIONS(how)                                                                   \
    HIPKILN_INTEGER(int, int, how) HIPKILN_INTEGER(uint, unsigned, how)                            \
    HIPKILN_INTEGER(ll, long long, how) HIPKILN_INTEGER(ull, unsigned long long, how)              \
    HIPKILN_REAL(double, double, float, uint32_t, how)
HIPKILN_CONVERSIONS(rn) HIPKILN_CONVERSIONS(rz) HIPKILN_CONVERSIONS(rd) HIPKILN_CONVERSIONS(ru)
#undef HIPKILN_CONVERSIONS
#undef HIPKILN_INTEGER
#undef HIPKILN_BOTH_WAYS
#undef HIPKILN_REAL
