// A 16-bit type, its pair, and their functions. It is included once for each such type, with:
//   HIPKILN_FORMAT                 its hipkiln::Format
//   HIPKILN_ONE, HIPKILN_TWO       the names of the type and its pair, which kernels' symbols hold
//   HIPKILN_RAW, HIPKILN_RAW2      their bits, as structures
//   HIPKILN_NAME(before, after)    a function's name, with `half` or `bfloat16` in the middle

struct alignas(2) HIPKILN_ONE {
    HIPKILN_ONE() = default;
    constexpr HIPKILN_ONE(const HIPKILN_RAW &raw) : __x(raw.x) {}
    HIPKILN_SMALL HIPKILN_ONE(float x) : __x(HIPKILN_FORMAT::nearest(x)) {}
    HIPKILN_SMALL HIPKILN_ONE(double x) : __x(HIPKILN_FORMAT::nearest(x)) {}
    HIPKILN_SMALL operator float() const { return HIPKILN_FORMAT::widen(__x); }
    HIPKILN_SMALL operator bool() const { return __x & HIPKILN_FORMAT::_Nan; }
    HIPKILN_SMALL operator HIPKILN_RAW() const { return {__x}; }
    HIPKILN_SMALL operator HIPKILN_RAW() const volatile { return {__x}; }

    // A template, so that the type can still be copied as bytes, and `h = {}` has one meaning.
    template <class = void> HIPKILN_SMALL void operator=(const HIPKILN_RAW &raw) volatile { __x = raw.x; }

#define HIPKILN_TO(_Tp)                                                                            \
    HIPKILN_SMALL operator _Tp() const { return hipkiln::to_integer<_Tp>(HIPKILN_FORMAT::widen(__x)); }
#define HIPKILN_FROM(_Tp)                                                                          \
    HIPKILN_SMALL HIPKILN_ONE(_Tp n) : HIPKILN_ONE(hipkiln::from_integer(n)) {}                    \
    HIPKILN_TO(_Tp)
    HIPKILN_TO(char) HIPKILN_TO(signed char) HIPKILN_TO(unsigned char)
    HIPKILN_TO(short) HIPKILN_TO(unsigned short)
    HIPKILN_FROM(int) HIPKILN_FROM(long) HIPKILN_FROM(long long)
    HIPKILN_FROM(unsigned) HIPKILN_FROM(unsigned long) HIPKILN_FROM(unsigned long long)
#undef HIPKILN_FROM
#undef HIPKILN_TO

  protected:
    unsigned short __x;
};

struct alignas(4) HIPKILN_TWO {
    HIPKILN_ONE x, y;
    HIPKILN_TWO() = default;
    constexpr HIPKILN_TWO(const HIPKILN_ONE &low, const HIPKILN_ONE &high) : x(low), y(high) {}
    HIPKILN_SMALL explicit HIPKILN_TWO(float both) : x(both), y(both) {}
    constexpr HIPKILN_TWO(const HIPKILN_RAW2 &raw) : x(HIPKILN_RAW{raw.x}), y(HIPKILN_RAW{raw.y}) {}
    HIPKILN_SMALL operator HIPKILN_RAW2() const { return __builtin_bit_cast(HIPKILN_RAW2, *this); }
};

#define HIPKILN_BITS(a) __builtin_bit_cast(unsigned short, a)
#define HIPKILN_BITS2(a) __builtin_bit_cast(unsigned, a)
#define HIPKILN_OF(bits) __builtin_bit_cast(HIPKILN_ONE, (unsigned short)(bits))
#define HIPKILN_OF2(bits) __builtin_bit_cast(HIPKILN_TWO, bits)
#define HIPKILN_A HIPKILN_ONE a
#define HIPKILN_AB HIPKILN_ONE a, HIPKILN_ONE b
#define HIPKILN_A2 HIPKILN_TWO a
#define HIPKILN_AB2 HIPKILN_TWO a, HIPKILN_TWO b

// Conversions.

HIPKILN_SMALL short HIPKILN_NAME(__, _as_short)(HIPKILN_A) { return HIPKILN_BITS(a); }
HIPKILN_SMALL unsigned short HIPKILN_NAME(__, _as_ushort)(HIPKILN_A) { return HIPKILN_BITS(a); }
HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__short_as_, )(short bits) { return HIPKILN_OF(bits); }
HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__ushort_as_, )(unsigned short bits) { return HIPKILN_OF(bits); }
HIPKILN_SMALL float HIPKILN_NAME(__, 2float)(HIPKILN_A) { return a; }
HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__float2, )(float x) { return x; }
HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__float2, _rn)(float x) { return x; }
HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__double2, )(double x) { return x; }

#define HIPKILN_DIRECTED(how)                                                                      \
    HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__float2, _##how)(float x)                              \
    {                                                                                              \
        return HIPKILN_OF(HIPKILN_FORMAT::narrow(x, hipkiln::Rounding::how));                      \
    }
HIPKILN_DIRECTED(rz) HIPKILN_DIRECTED(rd) HIPKILN_DIRECTED(ru)
#undef HIPKILN_DIRECTED

#define HIPKILN_INTEGER(name, _Tp, how)                                                            \
    HIPKILN_SMALL _Tp HIPKILN_NAME(__, 2##name##_##how)(HIPKILN_A)                                 \
    {                                                                                              \
        return hipkiln::to_integer<_Tp>(float(a), hipkiln::Rounding::how);                         \
    }                                                                                              \
    HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__##name##2, _##how)(_Tp n)                             \
    {                                                                                              \
        return HIPKILN_OF(HIPKILN_FORMAT::narrow(hipkiln::from_integer(n), hipkiln::Rounding::how)); \
    }
#define HIPKILN_INTEGERS(how)                                                                      \
    HIPKILN_INTEGER(short, short, how) HIPKILN_INTEGER(ushort, unsigned short, how)                \
    HIPKILN_INTEGER(int, int, how) HIPKILN_INTEGER(uint, unsigned, how)                            \
    HIPKILN_INTEGER(ll, long long, how) HIPKILN_INTEGER(ull, unsigned long long, how)
HIPKILN_INTEGERS(rn) HIPKILN_INTEGERS(rz) HIPKILN_INTEGERS(rd) HIPKILN_INTEGERS(ru)
#undef HIPKILN_INTEGERS
#undef HIPKILN_INTEGER

HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(make_, 2)(HIPKILN_AB) { return {a, b}; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__halves2, 2)(HIPKILN_AB) { return {a, b}; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__float2, 2_rn)(float x) { return {x, x}; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__floats2, 2_rn)(float x, float y) { return {x, y}; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__float22, 2_rn)(float2 both) { return {both.x, both.y}; }
HIPKILN_SMALL float2 HIPKILN_NAME(__, 22float2)(HIPKILN_A2) { return make_float2(a.x, a.y); }
HIPKILN_SMALL float __low2float(HIPKILN_A2) { return a.x; }
HIPKILN_SMALL float __high2float(HIPKILN_A2) { return a.y; }
HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__low2, )(HIPKILN_A2) { return a.x; }
HIPKILN_SMALL HIPKILN_ONE HIPKILN_NAME(__high2, )(HIPKILN_A2) { return a.y; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__low2, 2)(HIPKILN_A2) { return {a.x, a.x}; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__high2, 2)(HIPKILN_A2) { return {a.y, a.y}; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__lows2, 2)(HIPKILN_AB2) { return {a.x, b.x}; }
HIPKILN_SMALL HIPKILN_TWO HIPKILN_NAME(__highs2, 2)(HIPKILN_AB2) { return {a.y, b.y}; }
HIPKILN_SMALL HIPKILN_TWO __lowhigh2highlow(HIPKILN_A2) { return {a.y, a.x}; }

// Comparisons. Those that end in `u` also hold if either side is NaN.

#define HIPKILN_COMPARE(name, holds)                                                               \
    HIPKILN_SMALL bool __h##name(HIPKILN_AB)                                                       \
    {                                                                                              \
        float x = a, y = b;                                                                        \
        return holds;                                                                              \
    }                                                                                              \
    HIPKILN_SMALL bool __hb##name##2(HIPKILN_AB2) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
    HIPKILN_SMALL HIPKILN_TWO __h##name##2(HIPKILN_AB2)                                            \
    {                                                                                              \
        return {float(__h##name(a.x, b.x)), float(__h##name(a.y, b.y))};                           \
    }
HIPKILN_COMPARE(eq, x == y) HIPKILN_COMPARE(equ, !(x < y || x > y)) HIPKILN_COMPARE(neu, x != y)
HIPKILN_COMPARE(lt, x < y) HIPKILN_COMPARE(ltu, !(x >= y))
HIPKILN_COMPARE(le, x <= y) HIPKILN_COMPARE(leu, !(x > y))
HIPKILN_COMPARE(gt, x > y) HIPKILN_COMPARE(gtu, !(x <= y))
HIPKILN_COMPARE(ge, x >= y) HIPKILN_COMPARE(geu, !(x < y))

// These three mean different things in CUDA and in HIP.
#ifdef HIPKILN_CUDA_SPELLINGS
HIPKILN_COMPARE(ne, x < y || x > y)
HIPKILN_SMALL bool operator!=(HIPKILN_AB2) { return __hbneu2(a, b); }
HIPKILN_SMALL int __hisinf(HIPKILN_A) { return __builtin_isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; }
#else
HIPKILN_COMPARE(ne, x != y)
HIPKILN_SMALL bool operator!=(HIPKILN_AB2) { return !__hbeq2(a, b); }
HIPKILN_SMALL bool __hisinf(HIPKILN_A) { return __builtin_isinf(float(a)); }
#endif
#undef HIPKILN_COMPARE

#define HIPKILN_ORDER(op, name)                                                                    \
    HIPKILN_SMALL bool operator op(HIPKILN_AB) { return __h##name(a, b); }                         \
    HIPKILN_SMALL bool operator op(HIPKILN_AB2) { return __hb##name##2(a, b); }
HIPKILN_ORDER(==, eq) HIPKILN_ORDER(<, lt) HIPKILN_ORDER(<=, le) HIPKILN_ORDER(>, gt) HIPKILN_ORDER(>=, ge)
#undef HIPKILN_ORDER
HIPKILN_SMALL bool operator!=(HIPKILN_AB) { return __hneu(a, b); }

HIPKILN_SMALL bool __hisnan(HIPKILN_A) { return HIPKILN_FORMAT::is_nan(HIPKILN_BITS(a)); }
HIPKILN_SMALL HIPKILN_TWO __hisnan2(HIPKILN_A2) { return {float(__hisnan(a.x)), float(__hisnan(a.y))}; }

template <class = void> HIPKILN_SMALL HIPKILN_TWO __hisinf2(HIPKILN_A2)
{
    return {float(__hisinf(a.x)), float(__hisinf(a.y))};
}

// Sources often define the `_nan` forms themselves, and their own then win over these templates.
#define HIPKILN_EXTREME(name, choose)                                                              \
    HIPKILN_SMALL HIPKILN_ONE name(HIPKILN_AB)                                                     \
    {                                                                                              \
        return HIPKILN_OF(HIPKILN_FORMAT::choose(HIPKILN_BITS(a), HIPKILN_BITS(b)));               \
    }                                                                                              \
    HIPKILN_SMALL HIPKILN_TWO name##2(HIPKILN_AB2) { return {name(a.x, b.x), name(a.y, b.y)}; }    \
    template <class = void> HIPKILN_SMALL HIPKILN_ONE name##_nan(HIPKILN_AB)                       \
    {                                                                                              \
        return __hisnan(a) ? a : __hisnan(b) ? b : name(a, b);                                     \
    }
HIPKILN_EXTREME(__hmin, smaller) HIPKILN_EXTREME(__hmax, larger)
#undef HIPKILN_EXTREME

// Arithmetic.

namespace hipkiln {
HIPKILN_SMALL HIPKILN_ONE saturate(HIPKILN_A) { return float(a) > 0 ? __hmin(a, HIPKILN_ONE(1.f)) : HIPKILN_OF(0); }
HIPKILN_SMALL HIPKILN_TWO saturate(HIPKILN_A2) { return {saturate(a.x), saturate(a.y)}; }
} // namespace hipkiln

#define HIPKILN_OPERATOR(_Tp, op, function, name, of, bits)                                        \
    HIPKILN_SMALL _Tp function(_Tp a, _Tp b) { return of(HIPKILN_FORMAT::name(bits(a), bits(b))); } \
    HIPKILN_SMALL _Tp operator op(_Tp a, _Tp b) { return function(a, b); }                         \
    HIPKILN_SMALL _Tp &operator op##=(_Tp &a, _Tp b) { return a = function(a, b); }
#define HIPKILN_FORMS(_Tp, op, name, of, bits)                                                     \
    HIPKILN_OPERATOR(_Tp, op, __h##name, name, of, bits)                                           \
    HIPKILN_SMALL _Tp __h##name##_rn(_Tp a, _Tp b) { return a op b; }                              \
    HIPKILN_SMALL _Tp __h##name##_sat(_Tp a, _Tp b) { return hipkiln::saturate(a op b); }
#define HIPKILN_ARITHMETIC(_Tp, two, divide, of, bits, one)                                        \
    HIPKILN_FORMS(_Tp, +, add##two, of, bits)                                                      \
    HIPKILN_FORMS(_Tp, -, sub##two, of, bits)                                                      \
    HIPKILN_FORMS(_Tp, *, mul##two, of, bits)                                                      \
    HIPKILN_OPERATOR(_Tp, /, divide, div##two, of, bits)                                           \
    HIPKILN_SMALL _Tp __hfma##two(_Tp a, _Tp b, _Tp c)                                             \
    {                                                                                              \
        return of(HIPKILN_FORMAT::fma##two(bits(a), bits(b), bits(c)));                            \
    }                                                                                              \
    HIPKILN_SMALL _Tp __hfma##two##_sat(_Tp a, _Tp b, _Tp c) { return hipkiln::saturate(__hfma##two(a, b, c)); } \
    HIPKILN_SMALL _Tp __hneg##two(_Tp a) { return of(bits(a) ^ 0x80008000); }                      \
    HIPKILN_SMALL _Tp __habs##two(_Tp a) { return of(bits(a) & 0x7fff7fff); }                      \
    HIPKILN_SMALL _Tp operator+(_Tp a) { return a; }                                               \
    HIPKILN_SMALL _Tp operator-(_Tp a) { return __hneg##two(a); }                                  \
    HIPKILN_SMALL _Tp &operator++(_Tp &a) { return a += one; }                                     \
    HIPKILN_SMALL _Tp &operator--(_Tp &a) { return a -= one; }                                     \
    HIPKILN_SMALL _Tp operator++(_Tp &a, int) { _Tp old = a; return ++a, old; }                    \
    HIPKILN_SMALL _Tp operator--(_Tp &a, int) { _Tp old = a; return --a, old; }
HIPKILN_ARITHMETIC(HIPKILN_ONE, , __hdiv, HIPKILN_OF, HIPKILN_BITS, HIPKILN_ONE(1.f))
HIPKILN_ARITHMETIC(HIPKILN_TWO, 2, __h2div, HIPKILN_OF2, HIPKILN_BITS2, HIPKILN_TWO(1.f, 1.f))
#undef HIPKILN_ARITHMETIC
#undef HIPKILN_FORMS
#undef HIPKILN_OPERATOR

// Maths, in single precision.

#define HIPKILN_MATHS(name, result)                                                                \
    static __device__ inline HIPKILN_ONE h##name(HIPKILN_A)                                        \
    {                                                                                              \
        float x = a;                                                                               \
        return result;                                                                             \
    }                                                                                              \
    static __device__ inline HIPKILN_TWO h2##name(HIPKILN_A2) { return {h##name(a.x), h##name(a.y)}; }
HIPKILN_MATHS(ceil, ceilf(x)) HIPKILN_MATHS(floor, floorf(x))
HIPKILN_MATHS(trunc, truncf(x)) HIPKILN_MATHS(rint, rintf(x))
HIPKILN_MATHS(sqrt, sqrtf(x)) HIPKILN_MATHS(rsqrt, 1 / sqrtf(x)) HIPKILN_MATHS(rcp, 1 / x)
HIPKILN_MATHS(exp, expf(x)) HIPKILN_MATHS(exp2, exp2f(x)) HIPKILN_MATHS(exp10, powf(10.f, x))
HIPKILN_MATHS(log, logf(x)) HIPKILN_MATHS(log2, log2f(x)) HIPKILN_MATHS(log10, log10f(x))
HIPKILN_MATHS(sin, sinf(x)) HIPKILN_MATHS(cos, cosf(x))
#undef HIPKILN_MATHS

// Memory. HIP calls the atomic unsafe, and sources often define CUDA's name for it themselves.

#define HIPKILN_ATOMIC(name, _Tp, add, of, bits)                                                   \
    template <class = void> static __device__ inline _Tp name(_Tp *address, _Tp a)                 \
    {                                                                                              \
        return of(HIPKILN_FORMAT::add((decltype(bits(a)) *)address, bits(a)));                     \
    }
#define HIPKILN_MEMORY(_Tp, ...)                                                                   \
    HIPKILN_ATOMIC(atomicAdd, _Tp, __VA_ARGS__) HIPKILN_ATOMIC(unsafeAtomicAdd, _Tp, __VA_ARGS__)  \
    HIPKILN_SMALL _Tp __ldg(const _Tp *address) { return *address; }
HIPKILN_MEMORY(HIPKILN_ONE, atomic_add, HIPKILN_OF, HIPKILN_BITS)
HIPKILN_MEMORY(HIPKILN_TWO, atomic_add2, HIPKILN_OF2, HIPKILN_BITS2)
#undef HIPKILN_MEMORY
#undef HIPKILN_ATOMIC

#undef HIPKILN_AB2
#undef HIPKILN_A2
#undef HIPKILN_AB
#undef HIPKILN_A
#undef HIPKILN_OF2
#undef HIPKILN_OF
#undef HIPKILN_BITS2
#undef HIPKILN_BITS
#undef HIPKILN_NAME
#undef HIPKILN_RAW2
#undef HIPKILN_RAW
#undef HIPKILN_TWO
#undef HIPKILN_ONE
#undef HIPKILN_FORMAT
