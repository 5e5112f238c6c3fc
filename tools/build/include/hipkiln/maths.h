// The maths functions of HIP that are not C's. They work in double precision, and round for float.
#pragma once

namespace hipkiln {

template <class _Tp> struct Sign { static constexpr bool is_missing = false; };
template <> struct Sign<unsigned> { static constexpr bool is_missing = true; using Added = int; };
template <> struct Sign<unsigned long> { static constexpr bool is_missing = true; using Added = long; };
template <> struct Sign<unsigned long long> { static constexpr bool is_missing = true; using Added = long long; };

// The types in which two numbers are compared, and in which the lesser is given. HIP keeps the value
// of a negative one, where C++ would make it unsigned.
template <class _Sum, class _Ap, class _Bp,
          bool = Sign<_Sum>::is_missing && !(Sign<_Ap>::is_missing && Sign<_Bp>::is_missing)>
struct Compared {
    using First = _Ap;
    using Second = _Bp;
    using Least = _Sum;
};

template <class _Sum, class _Ap, class _Bp> struct Compared<_Sum, _Ap, _Bp, true> {
    using First = __int128;
    using Second = __int128;
    using Least = typename Sign<_Sum>::Added;
};

} // namespace hipkiln

#define HIPKILN_COMPARED hipkiln::Compared<decltype(a + b), decltype(a + a), decltype(b + b)>

// As with fmin and fmax, a NaN loses.

template <class _Ap, class _Bp> __host__ HIPKILN_INLINE auto min(_Ap a, _Bp b) -> typename HIPKILN_COMPARED::Least
{
    using _As = HIPKILN_COMPARED;
    return typename _As::First(a) < typename _As::Second(b) || b != b ? a : b;
}

template <class _Ap, class _Bp> __host__ HIPKILN_INLINE auto max(_Ap a, _Bp b) -> decltype(a + b)
{
    using _As = HIPKILN_COMPARED;
    return typename _As::First(a) > typename _As::Second(b) || b != b ? a : b;
}

#undef HIPKILN_COMPARED

HIPKILN_INLINE float __fdividef(float a, float b) { return a / b; }

HIPKILN_INLINE double normcdf(double x) { return erfc(x * -0.70710678118654752) / 2; }
HIPKILN_INLINE float normcdff(float x) { return normcdf(x); }

// Newer C libraries declare these two themselves.
#define rsqrtf(x) (1 / sqrtf(x))
#define rsqrt(x) (1 / sqrt(double(x)))

// A kernel may have one of these names, such as `norm`, and `::norm` is then the kernel alone.
namespace hipkiln_maths {

HIPKILN_SPARE float fdividef(float a, float b) { return a / b; }
HIPKILN_SPARE float __saturatef(float x) { return x < 0 ? 0 : x > 1 ? 1 : x; }

// Operations that round once, and are never fused with another.
#ifdef __NVPTX__
#define HIPKILN_UNFUSED(name, op, f) __nvvm_##name##_rn_##f(a, b)
#else
#define HIPKILN_UNFUSED(name, op, f) a op b
#endif
#define HIPKILN_OPERATIONS(_Tp, f)                                                                 \
    HIPKILN_SPARE _Tp __##f##add_rn(_Tp a, _Tp b) { return HIPKILN_UNFUSED(add, +, f); }           \
    HIPKILN_SPARE _Tp __##f##sub_rn(_Tp a, _Tp b) { return __##f##add_rn(a, -b); }                 \
    HIPKILN_SPARE _Tp __##f##mul_rn(_Tp a, _Tp b) { return HIPKILN_UNFUSED(mul, *, f); }           \
    HIPKILN_SPARE _Tp __##f##div_rn(_Tp a, _Tp b) { return a / b; }                                \
    HIPKILN_SPARE _Tp __##f##rcp_rn(_Tp x) { return 1 / x; }                                       \
    HIPKILN_SPARE _Tp __##f##sqrt_rn(_Tp x) { return sqrt(x); }
HIPKILN_OPERATIONS(float, f) HIPKILN_OPERATIONS(double, d)
#undef HIPKILN_OPERATIONS
#undef HIPKILN_UNFUSED
HIPKILN_SPARE float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
HIPKILN_SPARE double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
HIPKILN_SPARE float __frsqrt_rn(float x) { return rsqrt(x); }

// The angle is reduced before it meets pi, so that the zeros are exact.
HIPKILN_SPARE double sinpi(double x)
{
    double turn = x - 2 * rint(x / 2);
    turn = fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn;
    return turn == 0 ? copysign(0.0, x) : sin(M_PI * turn);
}

HIPKILN_SPARE double cospi(double x)
{
    double turn = fabs(x - 2 * rint(x / 2));
    return turn < 0.25 ? cos(M_PI * turn) : sin(M_PI * (0.5 - turn));
}

HIPKILN_SPARE void sincospi(double x, double *sine, double *cosine) { *sine = sinpi(x), *cosine = cospi(x); }
HIPKILN_SPARE void sincospif(float x, float *sine, float *cosine) { *sine = sinpi(double(x)), *cosine = cospi(double(x)); }

// exp(x * x) * erfc(x).
HIPKILN_SPARE double erfcx(double x)
{
    if (x < -27)
        return INFINITY;
    // The exponential would magnify the error of the square, so that is put back.
    double square = __dmul_rn(x, x), sum = 1;
    if (x < 25)
        return exp(square) * (1 + fma(x, x, -square)) * erfc(x);
    for (int n = 15; n > 0; n -= 2)
        sum = 1 - sum * n / (2 * square);
    return sum * 0.56418958354775629 / x;
}

namespace __steps {

// Both take Newton's steps. This is erfinv(y) for |y| up to 1/2.
HIPKILN_SPARE double small_erfinv(double y)
{
    double x = y * 0.88622692545275801;
    for (int step = 0; step < 4; step++)
        x -= (erf(x) - y) * 0.88622692545275801 * exp(x * x);
    return x;
}

// erfcinv(y) for y up to 1/2, by the logarithm of erfc, which neither underflows nor bends much.
HIPKILN_SPARE double small_erfcinv(double y)
{
    double square = -log(y), x = sqrt(square);
    for (int step = 0; step < 5 && y != 0; step++) {
        double scaled = erfcx(x);
        x += (log(scaled) + fma(-x, x, square)) * 0.88622692545275801 * scaled;
    }
    return x;
}

// The modified Bessel function of order 0 or 1, from a series whose terms all have one sign.
HIPKILN_SPARE double bessel_i(int order, double x)
{
    double term = order ? x / 2 : 1, sum = isfinite(x) || order ? term : fabs(x);
    for (int n = 1; fabs(term) > fabs(sum) * 0x1p-60; n++)
        sum += term *= x / (2 * n) * (x / (2 * (n + order)));
    return sum;
}

template <class _Tp> HIPKILN_INLINE double length(int count, const _Tp *parts)
{
    double all = 0;
    for (int i = 0; i < count; i++)
        all = hypot(all, double(parts[i]));
    return all;
}

} // namespace __steps

HIPKILN_SPARE double erfinv(double y)
{
    return fabs(y) <= 0.5 ? __steps::small_erfinv(y) : copysign(__steps::small_erfcinv(1 - fabs(y)), y);
}

HIPKILN_SPARE double erfcinv(double y) { return y < 0.5 ? __steps::small_erfcinv(y) : erfinv(1 - y); }
HIPKILN_SPARE double normcdfinv(double p) { return -1.4142135623730951 * erfcinv(2 * p); }
HIPKILN_SPARE double cyl_bessel_i0(double x) { return __steps::bessel_i(0, x); }
HIPKILN_SPARE double cyl_bessel_i1(double x) { return __steps::bessel_i(1, x); }
HIPKILN_SPARE double rcbrt(double x) { return 1 / cbrt(x); }

#define HIPKILN_ROUNDED(name) HIPKILN_SPARE float name##f(float x) { return name(double(x)); }
HIPKILN_ROUNDED(sinpi) HIPKILN_ROUNDED(cospi) HIPKILN_ROUNDED(erfcx) HIPKILN_ROUNDED(erfinv)
HIPKILN_ROUNDED(erfcinv) HIPKILN_ROUNDED(normcdfinv) HIPKILN_ROUNDED(rcbrt)
HIPKILN_ROUNDED(cyl_bessel_i0) HIPKILN_ROUNDED(cyl_bessel_i1)
#undef HIPKILN_ROUNDED

#define HIPKILN_LENGTHS(_Tp, f)                                                                    \
    HIPKILN_SPARE _Tp powi##f(_Tp x, int n) { return pow(double(x), double(n)); }                  \
    HIPKILN_SPARE _Tp rhypot##f(_Tp x, _Tp y) { return 1 / hypot(double(x), double(y)); }          \
    HIPKILN_SPARE _Tp norm##f(int count, const _Tp *parts) { return __steps::length(count, parts); } \
    HIPKILN_SPARE _Tp rnorm##f(int count, const _Tp *parts) { return 1 / __steps::length(count, parts); } \
    HIPKILN_SPARE _Tp norm4d##f(_Tp x, _Tp y, _Tp z, _Tp w) { _Tp all[] = {x, y, z, w}; return norm##f(4, all); } \
    HIPKILN_SPARE _Tp rnorm4d##f(_Tp x, _Tp y, _Tp z, _Tp w) { _Tp all[] = {x, y, z, w}; return rnorm##f(4, all); } \
    HIPKILN_SPARE _Tp norm3d##f(_Tp x, _Tp y, _Tp z) { return norm4d##f(x, y, z, 0); }             \
    HIPKILN_SPARE _Tp rnorm3d##f(_Tp x, _Tp y, _Tp z) { return rnorm4d##f(x, y, z, 0); }
HIPKILN_LENGTHS(float, f) HIPKILN_LENGTHS(double, )
#undef HIPKILN_LENGTHS

} // namespace hipkiln_maths
using namespace hipkiln_maths;

// The C library declares functions with the names of these fast ones, and does not define them.
#define __exp10f exp10f
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sincosf sincosf
#define __tanf tanf
