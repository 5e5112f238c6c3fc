// Maths for PTX, which has no library without the CUDA toolkit.
// What is no instruction is summed from its series in double precision, and rounded for float.
#pragma once

#define HIPKILN_MATH static __device__ inline

#define HIPKILN_BUILT_IN(name, parameters, ...)                                                    \
    HIPKILN_MATH double name parameters(double) { return __builtin_##name(__VA_ARGS__); }          \
    HIPKILN_MATH float name parameters(float) { return __builtin_##name##f(__VA_ARGS__); }         \
    HIPKILN_MATH float name##f parameters(float) { return __builtin_##name##f(__VA_ARGS__); }
#define HIPKILN_X(_Tp) (_Tp x)
#define HIPKILN_XY(_Tp) (_Tp x, _Tp y)
#define HIPKILN_XYZ(_Tp) (_Tp x, _Tp y, _Tp z)
HIPKILN_BUILT_IN(sqrt, HIPKILN_X, x)
HIPKILN_BUILT_IN(fabs, HIPKILN_X, x)
HIPKILN_BUILT_IN(floor, HIPKILN_X, x)
HIPKILN_BUILT_IN(ceil, HIPKILN_X, x)
HIPKILN_BUILT_IN(trunc, HIPKILN_X, x)
HIPKILN_BUILT_IN(rint, HIPKILN_X, x)
HIPKILN_BUILT_IN(fmin, HIPKILN_XY, x, y)
HIPKILN_BUILT_IN(fmax, HIPKILN_XY, x, y)
HIPKILN_BUILT_IN(copysign, HIPKILN_XY, x, y)
HIPKILN_BUILT_IN(fma, HIPKILN_XYZ, x, y, z)

#define HIPKILN_CLASSIFY(_Tp)                                                                      \
    HIPKILN_MATH bool isnan(_Tp x) { return __builtin_isnan(x); }                                  \
    HIPKILN_MATH bool isinf(_Tp x) { return __builtin_isinf(x); }                                  \
    HIPKILN_MATH bool isfinite(_Tp x) { return __builtin_isfinite(x); }                            \
    HIPKILN_MATH bool signbit(_Tp x) { return __builtin_signbit(x); }                              \
    HIPKILN_MATH _Tp abs(_Tp x) { return fabs(x); }
HIPKILN_CLASSIFY(float)
HIPKILN_CLASSIFY(double)
HIPKILN_MATH int abs(int x) { return x < 0 ? -x : x; }
HIPKILN_MATH long abs(long x) { return x < 0 ? -x : x; }
HIPKILN_MATH long long abs(long long x) { return x < 0 ? -x : x; }

// Spelled as the C library spells them, so that a later <math.h> agrees.
#define INFINITY (__builtin_inff ())
#define NAN (__builtin_nanf (""))
#define M_PI 3.14159265358979323846

namespace hipkiln {

// A number to twice the precision, as an unevaluated sum.
struct Wide {
    double high, low;
};

constexpr double _Ln2 = 0x1.62e42fefa39efp-1, _Ln2Low = 0x1.abc9e3b39803fp-56;
constexpr double _Ln10 = 0x1.26bb1bbb55516p+1;

// These use instructions that are never fused, since the rounding error is what they measure.
HIPKILN_MATH Wide exact_product(double a, double b)
{
    double high = __nvvm_mul_rn_d(a, b);
    return {high, fma(a, b, -high)};
}

HIPKILN_MATH Wide exact_sum(double a, double b)
{
    double high = a + b, part = high - a;
    return {high, (a - (high - part)) + (b - part)};
}

HIPKILN_MATH double power_of_two(int n) { return __builtin_bit_cast(double, (n + 1023ll) << 52); }

// exp(x) - 1 for |x| up to ln(2) / 2.
HIPKILN_MATH double small_expm1(double x)
{
    double sum = 1;
#pragma unroll
    for (int n = 14; n > 1; n--)
        sum = fma(sum, x * (1.0 / n), 1.0);
    return sum * x;
}

HIPKILN_MATH double wide_exp(Wide x)
{
    if (!(fabs(x.high) < 750))
        return x.high < 0 ? 0 : x.high * INFINITY;
    double twos = rint(x.high * (1 / _Ln2));
    double rest = fma(-twos, _Ln2, x.high) + fma(-twos, _Ln2Low, x.low);
    // In two steps, as the whole power of two may be out of range.
    int half = int(twos) / 2;
    return (1 + small_expm1(rest)) * power_of_two(half) * power_of_two(int(twos) - half);
}

HIPKILN_MATH Wide wide_log(double x)
{
    if (!(x > 0 && x < INFINITY))
        return {x == 0 ? -INFINITY : x > 0 ? x : NAN, 0};
    // x = m * 2^twos with m near 1, and ln(m) = 2 atanh(s) for s = (m - 1) / (m + 1).
    int shift = x < 0x1p-1000 ? 100 : 0;
    long long bits = __builtin_bit_cast(long long, x * power_of_two(shift));
    long long twos = (bits - __builtin_bit_cast(long long, 0.7071)) >> 52;
    double m = __builtin_bit_cast(double, bits - twos * (1ll << 52));
    Wide below = exact_sum(m, 1);
    double s = (m - 1) / below.high, series = 0;
    double s_low = (fma(-s, below.high, m - 1) - s * below.low) / below.high;
#pragma unroll
    for (int n = 25; n > 1; n -= 2)
        series = (series + 2.0 / n) * (s * s);
    Wide whole = exact_product(twos - shift, _Ln2), sum = exact_sum(whole.high, 2 * s);
    double low = sum.low + whole.low + (twos - shift) * _Ln2Low + (2 + 3 * series) * s_low;
    return exact_sum(sum.high, low + s * series);
}

// sin(x + quarters * pi / 2). Past 2^45 three parts of pi are too few, and the result is NaN.
HIPKILN_MATH double turned_sin(double x, int quarters)
{
    if (!(fabs(x) < 0x1p45))
        return NAN;
    double turns = rint(x * (2 / M_PI));
    if (turns != 0) {
        x = fma(-turns, 0x1.921fb54442d18p+0, x);
        x = fma(-turns, 0x1.1a62633145c07p-54, x);
        x = fma(-turns, -0x1.f1976b7ed8fbcp-110, x);
    }
    quarters += (long long)turns & 3;
    double sum = 1;
#pragma unroll
    for (int n = 18; n > 0; n -= 2)
        sum = fma(sum, x * x * (quarters & 1 ? -1.0 / (n * (n - 1)) : -1.0 / (n * (n + 1))), 1.0);
    return (quarters & 1 ? sum : sum * x) * (quarters & 2 ? -1 : 1);
}

} // namespace hipkiln

HIPKILN_MATH double round(double x)
{
    return fabs(x - trunc(x)) >= 0.5 ? trunc(x) + copysign(1.0, x) : trunc(x);
}

HIPKILN_MATH double exp(double x) { return hipkiln::wide_exp({x, 0}); }

HIPKILN_MATH double exp2(double x)
{
    hipkiln::Wide power = hipkiln::exact_product(x, hipkiln::_Ln2);
    return hipkiln::wide_exp({power.high, fma(x, hipkiln::_Ln2Low, power.low)});
}

HIPKILN_MATH double expm1(double x)
{
    return fabs(x) < 0.34 ? hipkiln::small_expm1(x) : exp(x) - 1;
}

HIPKILN_MATH double log(double x) { return hipkiln::wide_log(x).high; }

HIPKILN_MATH double log2(double x)
{
    hipkiln::Wide ln = hipkiln::wide_log(x);
    double rough = ln.high / hipkiln::_Ln2;
    // The correction makes powers of two exact.
    double rest = fma(-rough, hipkiln::_Ln2, ln.high) + fma(-rough, hipkiln::_Ln2Low, ln.low);
    return isfinite(rough) ? rough + rest / hipkiln::_Ln2 : rough;
}

HIPKILN_MATH double log10(double x) { return log(x) / hipkiln::_Ln10; }

HIPKILN_MATH double log1p(double x)
{
    double rounded = 1 + x;
    return rounded == 1 || x == INFINITY ? x : log(rounded) * (x / (rounded - 1));
}

HIPKILN_MATH double pow(double x, double y)
{
    if (y == 0 || x == 1 || (x == -1 && isinf(y)))
        return 1;
    bool whole = y == trunc(y), odd = whole && y / 2 != trunc(y / 2);
    if (x < 0 && isfinite(x) && !whole)
        return NAN;
    hipkiln::Wide ln = hipkiln::wide_log(fabs(x)), power = hipkiln::exact_product(ln.high, y);
    double size = hipkiln::wide_exp({power.high, fma(ln.low, y, power.low)});
    return odd ? copysign(size, x) : size;
}

HIPKILN_MATH double sin(double x) { return hipkiln::turned_sin(x, 0); }
HIPKILN_MATH double cos(double x) { return hipkiln::turned_sin(x, 1); }
HIPKILN_MATH double tan(double x) { return sin(x) / cos(x); }

HIPKILN_MATH double atan(double x)
{
    bool steep = fabs(x) > 1;
    double t = steep ? 1 / fabs(x) : fabs(x), sum = 0;
    bool wide = t > 0.4142;
    t = wide ? (t - 1) / (t + 1) : t;
#pragma unroll
    for (int n = 43; n > 0; n -= 2)
        sum = fma(sum, -t * t, 1.0 / n);
    double angle = sum * t + (wide ? M_PI / 4 : 0);
    return copysign(steep ? M_PI / 2 - angle : angle, x);
}

HIPKILN_MATH double atan2(double y, double x)
{
    bool no_ratio = fabs(x) == fabs(y);
    double angle = atan(no_ratio ? (x == 0 ? 0 : 1) : fabs(y / x));
    return copysign(signbit(x) ? M_PI - angle : angle, y);
}

HIPKILN_MATH double asin(double x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
HIPKILN_MATH double acos(double x) { return atan2(sqrt((1 - x) * (1 + x)), x); }

HIPKILN_MATH double tanh(double x)
{
    double t = expm1(-2 * fabs(x));
    return copysign(t / (t + 2), x);
}

HIPKILN_MATH double hypot(double x, double y)
{
    double large = fmax(fabs(x), fabs(y));
    double scale = large > 0x1p500 ? 0x1p-600 : large < 0x1p-500 ? 0x1p600 : 1;
    x *= scale, y *= scale;
    return isinf(large) ? large : sqrt(x * x + y * y) / scale;
}

namespace hipkiln {

// exp(-x * x) / sqrt(pi). The square is exact, as the exponential would magnify its error.
HIPKILN_MATH double bell(double x)
{
    Wide square = exact_product(x, x);
    return wide_exp({-square.high, -square.low}) * 0.56418958354775629;
}

// erf(x) for |x| up to 2, from a series whose terms all have one sign.
HIPKILN_MATH double small_erf(double x)
{
    double sum = 1;
#pragma unroll
    for (int n = 65; n > 1; n -= 2)
        sum = fma(sum, x * x * (2.0 / n), 1.0);
    return 2 * bell(x) * sum * x;
}

// erfc(x) from 1 on, from its continued fraction, which is kept as a ratio to spare the divisions.
HIPKILN_MATH double large_erfc(double x)
{
    if (!(x < 28))
        return x != x ? x : 0;
    double above = 1, below = 0;
    for (int n = 8 + int(100 / (x * x)); n > 0; n--) {
        double next = (x * x + (2 * n - 1.5)) * above - n * (n - 0.5) * below;
        below = above, above = next;
    }
    return bell(x) * (x * below / above);
}

} // namespace hipkiln

HIPKILN_MATH double erf(double x)
{
    return fabs(x) < 2 ? hipkiln::small_erf(x) : copysign(1 - hipkiln::large_erfc(fabs(x)), x);
}

HIPKILN_MATH double erfc(double x) { return x < 1 ? 1 - erf(x) : hipkiln::large_erfc(x); }

#include <hipkiln/cuda_math_rare.h>

#define HIPKILN_ROUNDED(name, parameters, ...)                                                     \
    HIPKILN_MATH float name parameters(float) { return name(__VA_ARGS__); }                        \
    HIPKILN_MATH float name##f parameters(float) { return name(__VA_ARGS__); }
HIPKILN_ROUNDED(round, HIPKILN_X, double(x))
HIPKILN_ROUNDED(exp, HIPKILN_X, double(x))
HIPKILN_ROUNDED(exp2, HIPKILN_X, double(x))
HIPKILN_ROUNDED(expm1, HIPKILN_X, double(x))
HIPKILN_ROUNDED(log, HIPKILN_X, double(x))
HIPKILN_ROUNDED(log2, HIPKILN_X, double(x))
HIPKILN_ROUNDED(log10, HIPKILN_X, double(x))
HIPKILN_ROUNDED(log1p, HIPKILN_X, double(x))
HIPKILN_ROUNDED(sin, HIPKILN_X, double(x))
HIPKILN_ROUNDED(cos, HIPKILN_X, double(x))
HIPKILN_ROUNDED(tan, HIPKILN_X, double(x))
HIPKILN_ROUNDED(asin, HIPKILN_X, double(x))
HIPKILN_ROUNDED(acos, HIPKILN_X, double(x))
HIPKILN_ROUNDED(atan, HIPKILN_X, double(x))
HIPKILN_ROUNDED(tanh, HIPKILN_X, double(x))
HIPKILN_ROUNDED(erf, HIPKILN_X, double(x))
HIPKILN_ROUNDED(erfc, HIPKILN_X, double(x))
HIPKILN_ROUNDED(atan2, HIPKILN_XY, double(x), double(y))
HIPKILN_ROUNDED(hypot, HIPKILN_XY, double(x), double(y))
HIPKILN_ROUNDED(pow, HIPKILN_XY, double(x), double(y))
HIPKILN_MATH float pow(float x, int n) { return pow(double(x), double(n)); }
HIPKILN_MATH double pow(double x, int n) { return pow(x, double(n)); }

HIPKILN_MATH float __expf(float x) { return __nvvm_ex2_approx_f(x * float(1 / hipkiln::_Ln2)); }
HIPKILN_MATH float __logf(float x) { return __nvvm_lg2_approx_f(x) * float(hipkiln::_Ln2); }
HIPKILN_MATH float __sinf(float x) { return __nvvm_sin_approx_f(x); }
HIPKILN_MATH float __cosf(float x) { return __nvvm_cos_approx_f(x); }

#undef HIPKILN_ROUNDED
#undef HIPKILN_CLASSIFY
#undef HIPKILN_XYZ
#undef HIPKILN_XY
#undef HIPKILN_X
#undef HIPKILN_BUILT_IN
#undef HIPKILN_MATH
