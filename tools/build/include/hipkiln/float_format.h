// Small floating-point formats, as operations on their bits.
// All is written here in plain C++. A header for one format then puts in a GPU's own instructions.
#pragma once

#include <hip/hip_runtime.h>
#include <hipkiln/rounding.h>

#define HIPKILN_SMALL __host__ __device__ inline

namespace hipkiln {

template <class _Tp> struct Layout;
template <> struct Layout<float> {
    using Bits = uint32_t;
    static constexpr int _Fraction = 23, _Bias = 127;
};
template <> struct Layout<double> {
    using Bits = uint64_t;
    static constexpr int _Fraction = 52, _Bias = 1023;
};

template <int _Exponent, int _Fraction> struct Format {
    using Bits = unsigned short;
    static constexpr int _Bias = (1 << (_Exponent - 1)) - 1;
    static constexpr Bits _Sign = 1 << (_Exponent + _Fraction), _Nan = _Sign - 1;
    static constexpr Bits _Infinity = _Sign - (1 << _Fraction);

    // Rounds once, and only with integers, so that neither the CPU's modes nor a flag can matter.
    // A size beyond `largest` becomes `beyond`, unless it is finite and rounded towards zero.
    template <class _Tp>
    static HIPKILN_SMALL Bits narrow(_Tp x, Rounding how, Bits largest = _Infinity - 1,
                                     Bits beyond = _Infinity)
    {
        using Wide = typename Layout<_Tp>::Bits;
        constexpr int fraction = Layout<_Tp>::_Fraction, bias = Layout<_Tp>::_Bias;
        constexpr Wide unit = Wide(1) << fraction, infinity = (2 * bias + 1) * unit;
        Wide all = __builtin_bit_cast(Wide, x), size = all << 1 >> 1;
        bool negative = all != size;
        // A subnormal has the lowest exponent, and no leading one.
        int from = size < unit ? 1 : int(size >> fraction), to = from - bias + _Bias;
        Wide digits = size - Wide(from - 1) * unit;
        int lost = fraction - _Fraction + (to < 1 ? 1 - to : 0);
        lost = lost < fraction + 2 ? lost : fraction + 2;
        Wide below = (Wide(1) << lost) - 1;
        bool away = how == (negative ? Rounding::rd : Rounding::ru);
        digits += how == Rounding::rn ? below / 2 + (digits >> lost & 1) : away ? below : 0;
        // The leading one, and any carry out of the fraction, add to the exponent.
        Wide result = (digits >> lost) + (Wide(to < 1 ? 0 : to - 1) << _Fraction);
        bool overflows = how == Rounding::rn || away || size == infinity;
        result = result <= largest ? result : overflows ? beyond : largest;
        return size > infinity ? _Nan : Bits(result | (negative ? _Sign : 0));
    }

    static HIPKILN_SMALL Bits nearest(float x) { return narrow(x, Rounding::rn); }
    static HIPKILN_SMALL Bits nearest(double x) { return narrow(x, Rounding::rn); }

    static HIPKILN_SMALL float widen(Bits bits)
    {
        uint32_t size = bits & _Nan, wide = size << (23 - _Fraction);
        if constexpr (_Exponent < 8) {
            float least = __builtin_bit_cast(float, (128 - _Bias - _Fraction) << 23);
            uint32_t subnormal = __builtin_bit_cast(uint32_t, float(int(size)) * least);
            wide = size >= _Infinity ? wide | 0x7f800000 : wide + ((127 - _Bias) << 23);
            wide = size < 1 << _Fraction ? subnormal : wide;
        }
        return __builtin_bit_cast(float, wide | uint32_t(bits & _Sign) << (31 - _Exponent - _Fraction));
    }

    // A float has more than twice the digits, so rounding its result again changes nothing.
#ifdef __clang__
#define HIPKILN_UNFUSED _Pragma("clang fp contract(off)")
#else
#define HIPKILN_UNFUSED
#endif
#define HIPKILN_OPERATION(name, op)                                                                \
    static HIPKILN_SMALL Bits name(Bits a, Bits b)                                                 \
    {                                                                                              \
        HIPKILN_UNFUSED return nearest(widen(a) op widen(b));                                      \
    }                                                                                              \
    static HIPKILN_SMALL unsigned name##2(unsigned a, unsigned b)                                  \
    {                                                                                              \
        return pair(name(Bits(a), Bits(b)), name(Bits(a >> 16), Bits(b >> 16)));                   \
    }
    HIPKILN_OPERATION(add, +)
    HIPKILN_OPERATION(sub, -)
    HIPKILN_OPERATION(mul, *)
    HIPKILN_OPERATION(div, /)
#undef HIPKILN_OPERATION
#undef HIPKILN_UNFUSED

    static HIPKILN_SMALL unsigned pair(Bits low, Bits high) { return low | unsigned(high) << 16; }

    static HIPKILN_SMALL Bits fma(Bits a, Bits b, Bits c)
    {
        double product = double(widen(a)) * widen(b), addend = widen(c);
        // A far smaller addend can only break a tie. It is raised, so that the sum does not lose it.
        double least = __builtin_fabs(product) * 0x1p-30;
        if (addend != 0 && __builtin_fabs(addend) < least && least < 0x1p500)
            addend = __builtin_copysign(least, addend);
        return nearest(product + addend);
    }

    static HIPKILN_SMALL unsigned fma2(unsigned a, unsigned b, unsigned c)
    {
        return pair(fma(Bits(a), Bits(b), Bits(c)), fma(Bits(a >> 16), Bits(b >> 16), Bits(c >> 16)));
    }

    static HIPKILN_SMALL bool is_nan(Bits a) { return (a & _Nan) > _Infinity; }

    // Sorts as the numbers do, with -0 before +0.
    static HIPKILN_SMALL int rank(Bits a) { return a & _Sign ? ~(a & _Nan) : a; }
    static HIPKILN_SMALL Bits smaller(Bits a, Bits b)
    {
        return is_nan(b) || (!is_nan(a) && rank(a) < rank(b)) ? a : b;
    }
    static HIPKILN_SMALL Bits larger(Bits a, Bits b)
    {
        return is_nan(b) || (!is_nan(a) && rank(a) > rank(b)) ? a : b;
    }

#define HIPKILN_ATOMIC(name, _Tp)                                                                  \
    static HIPKILN_SMALL _Tp atomic_##name(_Tp *address, _Tp value)                                \
    {                                                                                              \
        _Tp old = __atomic_load_n(address, __ATOMIC_RELAXED);                                      \
        while (!__atomic_compare_exchange_n(address, &old, name(old, value), true,                 \
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {                 \
        }                                                                                          \
        return old;                                                                                \
    }
    HIPKILN_ATOMIC(add, Bits)
    HIPKILN_ATOMIC(add2, unsigned)
#undef HIPKILN_ATOMIC
};

// A double that rounds to a small format as the integer itself would.
template <class _Tp> HIPKILN_SMALL double from_integer(_Tp n)
{
    bool negative = n < _Tp(1) && n != 0;
    uint64_t size = negative ? -uint64_t(n) : uint64_t(n);
    // Digits that a double has no room for only matter by not all being zero.
    if (size >> 53)
        size = (size | ((size & 2047) + 2047)) & ~uint64_t(2047);
    return sizeof n < 8 ? double(n) : negative ? -double(size) : double(size);
}

} // namespace hipkiln

// These replace a member of HIPKILN_FORMAT by one PTX instruction. An instruction with `.rn` is
// never fused with another.
#define HIPKILN_PTX_CONVERT(_To, to, name, _From, from, instruction)                               \
    template <> HIPKILN_SMALL _To HIPKILN_FORMAT::name(_From a)                                    \
    {                                                                                              \
        _To result;                                                                                \
        asm(instruction " %0, %1;" : "=" to(result) : from(a));                                    \
        return result;                                                                             \
    }
#define HIPKILN_PTX_BINARY(_Tp, kind, name, instruction)                                           \
    template <> HIPKILN_SMALL _Tp HIPKILN_FORMAT::name(_Tp a, _Tp b)                               \
    {                                                                                              \
        asm(instruction " %0, %1, %2;" : "=" kind(a) : kind(a), kind(b));                          \
        return a;                                                                                  \
    }
#define HIPKILN_PTX_FMA(_Tp, kind, name, instruction)                                              \
    template <> HIPKILN_SMALL _Tp HIPKILN_FORMAT::name(_Tp a, _Tp b, _Tp c)                        \
    {                                                                                              \
        asm(instruction " %0, %1, %2, %3;" : "=" kind(a) : kind(a), kind(b), kind(c));             \
        return a;                                                                                  \
    }
#define HIPKILN_PTX_ATOMIC(_Tp, kind, name, instruction)                                           \
    template <> HIPKILN_SMALL _Tp HIPKILN_FORMAT::name(_Tp *address, _Tp a)                        \
    {                                                                                              \
        _Tp old;                                                                                   \
        asm volatile(instruction " %0, [%1], %2;" : "=" kind(old) : "l"(address), kind(a) : "memory"); \
        return old;                                                                                \
    }
#define HIPKILN_PTX_ARITHMETIC(name, type)                                                         \
    HIPKILN_PTX_BINARY(unsigned short, "h", name, #name ".rn." type)                               \
    HIPKILN_PTX_BINARY(unsigned, "r", name##2, #name ".rn." type "x2")
