// The rest of the C library's maths for PTX, in terms of the functions of cuda_math.h.
#pragma once

// Exponents and remainders, which are exact.

HIPKILN_SPARE double frexp(double x, int *twos)
{
    *twos = 0;
    if (x == 0 || !isfinite(x))
        return x;
    int shift = fabs(x) < 0x1p-1000 ? 100 : 0;
    long long bits = __builtin_bit_cast(long long, x * hipkiln::power_of_two(shift));
    *twos = int(bits >> 52 & 2047) - 1022 - shift;
    return __builtin_bit_cast(double, (bits & ~(2047ll << 52)) | 1022ll << 52);
}

HIPKILN_SPARE double scalbln(double x, long n)
{
    int twos;
    x = frexp(x, &twos);
    twos = n < -2000 - twos ? -2000 : n > 2000 - twos ? 2000 : twos + n;
    // Only the second step can round.
    return x * hipkiln::power_of_two(twos / 2) * hipkiln::power_of_two(twos - twos / 2);
}

HIPKILN_SPARE int ilogb(double x)
{
    int twos;
    frexp(x, &twos);
    return x == 0 || isnan(x) ? INT_MIN : isinf(x) ? INT_MAX : twos - 1;
}

HIPKILN_SPARE double logb(double x) { return x == 0 ? -INFINITY : isfinite(x) ? ilogb(x) : fabs(x); }

namespace hipkiln {

// Long division of the sizes. It returns what is left, and keeps the quotient's low bits.
HIPKILN_SPARE double divide(double x, double y, unsigned &quotient)
{
    x = fabs(x), y = fabs(y), quotient = 0;
    if (!isfinite(x) || !(y > 0))
        return NAN;
    for (int n = x < y ? -1 : ilogb(x) - ilogb(y); n >= 0; n--) {
        double part = scalbln(y, n);
        quotient = 2 * quotient + (x >= part);
        x -= x >= part ? part : 0;
    }
    return x;
}

// ln(gamma(x)), less the leading terms of Stirling's series, for x from 12 on.
HIPKILN_SPARE double stirling(double x)
{
    double t = 1 / (x * x), tail = -1.0 / 1680 + t * (1.0 / 1188 + t * (-691.0 / 360360 + t / 156));
    return (1.0 / 12 + t * (-1.0 / 360 + t * (1.0 / 1260 + t * tail))) / x;
}

// Raises x to 12 or more, and returns the factor by which its gamma has grown.
HIPKILN_SPARE double raise(double &x)
{
    double product = 1, start = x;
    for (int n = 1; x < 12; x = start + n++)
        product *= x;
    return product;
}

} // namespace hipkiln

HIPKILN_SPARE double fmod(double x, double y)
{
    unsigned quotient;
    return copysign(hipkiln::divide(x, y, quotient), x);
}

HIPKILN_SPARE double remquo(double x, double y, int *low_bits)
{
    unsigned quotient;
    double rest = hipkiln::divide(x, y, quotient), other = fabs(y) - rest;
    if (rest > other || (rest == other && quotient & 1))
        rest = -other, quotient++;
    *low_bits = signbit(x) == signbit(y) ? int(quotient & 127) : -int(quotient & 127);
    return signbit(x) ? -rest : rest;
}

HIPKILN_SPARE double remainder(double x, double y)
{
    int low_bits;
    return remquo(x, y, &low_bits);
}

HIPKILN_SPARE double nearbyint(double x) { return rint(x); }
HIPKILN_SPARE double fdim(double x, double y) { return x <= y ? 0 : x - y; }

// The others round.

HIPKILN_SPARE double exp10(double x) { return pow(10.0, x); }

HIPKILN_SPARE double cbrt(double x)
{
    double root = copysign(pow(fabs(x), 1.0 / 3), x);
    return x == 0 || isinf(x) ? x : root - (root - x / (root * root)) / 3;
}

HIPKILN_SPARE double cosh(double x)
{
    // The whole exponential overflows before its half does.
    double root = exp(fabs(x) / 2), whole = exp(fabs(x));
    return fabs(x) > 700 ? root / 2 * root : (whole + 1 / whole) / 2;
}

HIPKILN_SPARE double sinh(double x)
{
    double t = expm1(fabs(x));
    return copysign(fabs(x) > 22 ? cosh(x) : (t + t / (t + 1)) / 2, x);
}

HIPKILN_SPARE double asinh(double x)
{
    double size = fabs(x);
    return copysign(size > 0x1p28 ? log(size) + hipkiln::_Ln2 : log1p(size + x * x / (1 + sqrt(1 + x * x))), x);
}

HIPKILN_SPARE double acosh(double x)
{
    return x < 1 ? NAN : x > 0x1p28 ? log(x) + hipkiln::_Ln2 : log1p(x - 1 + sqrt((x - 1) * (x + 1)));
}

HIPKILN_SPARE double atanh(double x) { return copysign(log1p(2 * fabs(x) / (1 - fabs(x))) / 2, x); }

// Both reflect a negative x: gamma(x) * gamma(1 - x) is pi / sin(pi * x).

HIPKILN_SPARE double lgamma(double x)
{
    if (isinf(x) || x == 1 || x == 2)
        return isinf(x) ? INFINITY : 0;
    double z = x < 0 ? 1 - x : x, grown = hipkiln::raise(z);
    double result = (z - 0.5) * (log(z) - 1) + 0.41893853320467274 + hipkiln::stirling(z) - log(grown);
    return x < 0 ? log(M_PI) - log(fabs(sin(M_PI * (x - rint(x))))) - result : result;
}

HIPKILN_SPARE double tgamma(double x)
{
    if (x < 0 && x == rint(x))
        return NAN;
    double z = fmin(x < 0 ? 1 - x : x, 200.0), grown = hipkiln::raise(z);
    // The power is applied in halves, as the whole would overflow too soon.
    double half = pow(z, z / 2 - 0.25), rest = half * exp(-z) * exp(hipkiln::stirling(z)) * 2.5066282746310007 / grown;
    double sine = sin(M_PI * (x - rint(x))) * (rint(x) / 2 == rint(rint(x) / 2) ? 1 : -1);
    return isnan(x) ? x : x < 0 ? M_PI / rest / sine / half : rest * half;
}

#define HIPKILN_FLOAT(name, parameters, ...)                                                       \
    HIPKILN_SPARE float name parameters { return name(__VA_ARGS__); }                              \
    HIPKILN_SPARE float name##f parameters { return name(__VA_ARGS__); }
#define HIPKILN_UNARY(name) HIPKILN_FLOAT(name, (float x), double(x))
#define HIPKILN_BINARY(name) HIPKILN_FLOAT(name, (float x, float y), double(x), double(y))
HIPKILN_UNARY(logb) HIPKILN_UNARY(nearbyint) HIPKILN_UNARY(exp10) HIPKILN_UNARY(cbrt) HIPKILN_UNARY(cosh)
HIPKILN_UNARY(sinh) HIPKILN_UNARY(asinh) HIPKILN_UNARY(acosh) HIPKILN_UNARY(atanh) HIPKILN_UNARY(lgamma)
HIPKILN_UNARY(tgamma) HIPKILN_BINARY(fmod) HIPKILN_BINARY(remainder) HIPKILN_BINARY(fdim)
HIPKILN_FLOAT(frexp, (float x, int *twos), double(x), twos)
HIPKILN_FLOAT(scalbln, (float x, long n), double(x), n)
HIPKILN_FLOAT(remquo, (float x, float y, int *low_bits), double(x), double(y), low_bits)
HIPKILN_SPARE int ilogbf(float x) { return ilogb(x); }
#undef HIPKILN_BINARY
#undef HIPKILN_UNARY
#undef HIPKILN_FLOAT

#define HIPKILN_EACH_TYPE(_Tp, _Bits, f)                                                           \
    HIPKILN_SPARE _Tp ldexp##f(_Tp x, int n) { return scalbln(x, n); }                             \
    HIPKILN_SPARE _Tp scalbn##f(_Tp x, int n) { return scalbln(x, n); }                            \
    HIPKILN_SPARE long lrint##f(_Tp x) { return rint(x); }                                         \
    HIPKILN_SPARE long long llrint##f(_Tp x) { return rint(x); }                                   \
    HIPKILN_SPARE long lround##f(_Tp x) { return round(double(x)); }                               \
    HIPKILN_SPARE long long llround##f(_Tp x) { return round(double(x)); }                         \
    HIPKILN_SPARE void sincos##f(_Tp x, _Tp *sine, _Tp *cosine) { *sine = sin(double(x)), *cosine = cos(double(x)); } \
    HIPKILN_SPARE _Tp modf##f(_Tp x, _Tp *whole)                                                   \
    {                                                                                              \
        *whole = trunc(x);                                                                         \
        return copysign(isinf(x) ? 0 : x - *whole, x);                                             \
    }                                                                                              \
    HIPKILN_SPARE _Tp nextafter##f(_Tp x, _Tp y)                                                   \
    {                                                                                              \
        if (!(x < y || x > y))                                                                     \
            return x == y ? y : x + y;                                                             \
        _Bits bits = __builtin_bit_cast(_Bits, x == 0 ? copysign(x, y) : x);                       \
        return __builtin_bit_cast(_Tp, x == 0 || (x < y) == (x > 0) ? bits + 1 : bits - 1);        \
    }
HIPKILN_EACH_TYPE(double, uint64_t, ) HIPKILN_EACH_TYPE(float, uint32_t, f) HIPKILN_EACH_TYPE(float, uint32_t, )
#undef HIPKILN_EACH_TYPE

HIPKILN_SPARE long labs(long n) { return abs(n); }
HIPKILN_SPARE long long llabs(long long n) { return abs(n); }
HIPKILN_SPARE double nan(const char *) { return NAN; }
HIPKILN_SPARE float nanf(const char *) { return NAN; }

// The classes are numbered as the C library's FP_NAN, FP_INFINITE and so on.
#define HIPKILN_ORDER(_Tp, name) HIPKILN_SPARE bool name(_Tp x, _Tp y) { return __builtin_##name(x, y); }
#define HIPKILN_CLASSES(_Tp)                                                                       \
    HIPKILN_SPARE int fpclassify(_Tp x) { return __builtin_fpclassify(0, 1, 4, 3, 2, x); }         \
    HIPKILN_SPARE bool isnormal(_Tp x) { return __builtin_isnormal(x); }                           \
    HIPKILN_ORDER(_Tp, isgreater) HIPKILN_ORDER(_Tp, isgreaterequal) HIPKILN_ORDER(_Tp, isless)    \
    HIPKILN_ORDER(_Tp, islessequal) HIPKILN_ORDER(_Tp, islessgreater) HIPKILN_ORDER(_Tp, isunordered)
HIPKILN_CLASSES(float) HIPKILN_CLASSES(double)
#undef HIPKILN_CLASSES
#undef HIPKILN_ORDER
