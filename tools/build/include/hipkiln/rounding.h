// Rounding, as the conversions of every type do it.
#pragma once

namespace hipkiln {

// To nearest even, towards zero, down and up, named as the conversions are.
enum class Rounding { rn, rz, rd, ru };

#define HIPKILN_WHOLE(_Real, f)                                                                    \
    __host__ __device__ inline _Real whole(_Real x, Rounding how)                                  \
    {                                                                                              \
        return how == Rounding::rn   ? __builtin_rint##f(x)                                        \
               : how == Rounding::rd ? __builtin_floor##f(x)                                       \
               : how == Rounding::ru ? __builtin_ceil##f(x)                                        \
                                     : x;                                                          \
    }
HIPKILN_WHOLE(float, f) HIPKILN_WHOLE(double, )
#undef HIPKILN_WHOLE

// As on a GPU, a number out of range gives the nearest integer, and NaN gives 0.
template <class _Tp, class _Real> __host__ __device__ inline _Tp to_integer(_Real x, Rounding how = Rounding::rz)
{
    constexpr bool is_signed = _Tp(-1) < _Tp(1);
    constexpr _Tp most = _Tp(~uint64_t(0) >> (64 - 8 * sizeof(_Tp) + is_signed)), least = _Tp(~most);
    x = whole(x, how);
    // Without the test for a fraction, g++ 12 makes -0 of it when the result becomes a float again.
    return !(x <= -1 || x >= 1) ? 0 : x >= _Real(most) ? most : x <= _Real(least) ? least : _Tp(x);
}

} // namespace hipkiln
