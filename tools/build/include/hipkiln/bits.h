// Operations on integers and on the bits of numbers.
#pragma once

HIPKILN_INLINE unsigned __popc(unsigned x) { return __builtin_popcount(x); }
HIPKILN_INLINE unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }
HIPKILN_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
HIPKILN_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
HIPKILN_INLINE unsigned __ffs(unsigned x) { return __builtin_ffs(x); }
HIPKILN_INLINE unsigned __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
HIPKILN_INLINE unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }

#define HIPKILN_CAST(name, From, To)                                                               \
    HIPKILN_INLINE To name(From from)                                                              \
    {                                                                                              \
        To to;                                                                                     \
        __builtin_memcpy(&to, &from, sizeof to);                                                   \
        return to;                                                                                 \
    }
HIPKILN_CAST(__float_as_int, float, int)
HIPKILN_CAST(__float_as_uint, float, unsigned)
HIPKILN_CAST(__int_as_float, int, float)
HIPKILN_CAST(__uint_as_float, unsigned, float)
HIPKILN_CAST(__double_as_longlong, double, long long)
HIPKILN_CAST(__longlong_as_double, long long, double)
#undef HIPKILN_CAST

HIPKILN_SPARE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
HIPKILN_SPARE int __double2loint(double x) { return __double_as_longlong(x); }
HIPKILN_SPARE double __hiloint2double(int high, int low)
{
    return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}

// Products of the low 24 bits, and the high halves of products.
HIPKILN_SPARE int __mul24(int a, int b) { return int64_t(int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
HIPKILN_SPARE int __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
HIPKILN_SPARE int __mulhi(int a, int b) { return int64_t(a) * b >> 32; }
HIPKILN_SPARE long long __mul64hi(long long a, long long b) { return __int128_t(a) * b >> 64; }
HIPKILN_SPARE unsigned long long __umul64hi(unsigned long long a, unsigned long long b)
{
    return __uint128_t(a) * b >> 64;
}

// Means, rounded down or up, and distances that are added to a sum.
HIPKILN_SPARE int __hadd(int a, int b) { return (int64_t(a) + b) >> 1; }
HIPKILN_SPARE int __rhadd(int a, int b) { return (int64_t(a) + b + 1) >> 1; }
HIPKILN_SPARE unsigned __uhadd(unsigned a, unsigned b) { return (uint64_t(a) + b) >> 1; }
HIPKILN_SPARE unsigned __urhadd(unsigned a, unsigned b) { return (uint64_t(a) + b + 1) >> 1; }
HIPKILN_SPARE unsigned __sad(int a, int b, unsigned sum) { return sum + max(a, b) - min(a, b); }
HIPKILN_SPARE unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + max(a, b) - min(a, b); }

HIPKILN_SPARE unsigned long long __brevll(unsigned long long x)
{
    x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
    x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
    return __builtin_bswap64((x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f));
}
HIPKILN_SPARE unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
HIPKILN_SPARE unsigned __lastbit_u32_u64(uint64_t x) { return __ffsll(x) - 1; }

// The place of the bit that is the `offset`th to be set, counting up or down from `base`.
HIPKILN_SPARE int __fns64(uint64_t mask, unsigned base, int offset)
{
    if (offset == 0)
        return base < 64 && mask >> base & 1 ? int(base) : -1;
    for (int step = offset < 0 ? -1 : 1; base < 64; base += step)
        if (mask >> base & 1 && (offset -= step) == 0)
            return base;
    return -1;
}
HIPKILN_SPARE int __fns32(uint64_t mask, unsigned base, int offset) { return __fns64(unsigned(mask), base, offset); }
HIPKILN_SPARE int __fns(unsigned mask, unsigned base, int offset) { return __fns64(mask, base, offset); }

#define HIPKILN_FIELDS(bits)                                                                       \
    HIPKILN_SPARE uint##bits##_t __bitextract_u##bits(uint##bits##_t from, unsigned at, unsigned width) \
    {                                                                                              \
        return from >> at % bits & ((1ull << width % bits) - 1);                                   \
    }                                                                                              \
    HIPKILN_SPARE uint##bits##_t __bitinsert_u##bits(uint##bits##_t into, uint##bits##_t field,    \
                                                     unsigned at, unsigned width)                  \
    {                                                                                              \
        uint64_t mask = ((1ull << width % bits) - 1) << at % bits;                                 \
        return (into & ~mask) | (field << at % bits & mask);                                       \
    }
HIPKILN_FIELDS(32) HIPKILN_FIELDS(64)
#undef HIPKILN_FIELDS

// These take two words as one number. A shift wraps at 32, or with `c` stops there.
HIPKILN_SPARE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by)
{
    return (uint64_t(high) << 32 | low) << min(by, 32u) >> 32;
}
HIPKILN_SPARE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by)
{
    return (uint64_t(high) << 32 | low) >> min(by, 32u);
}
HIPKILN_SPARE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return __funnelshift_lc(low, high, by & 31); }
HIPKILN_SPARE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, by & 31); }

HIPKILN_SPARE unsigned __byte_perm(unsigned low, unsigned high, unsigned choice)
{
    unsigned all = 0;
    for (int i = 0; i < 4; i++)
        all |= unsigned((uint64_t(high) << 32 | low) >> 8 * (choice >> 4 * i & 7) & 255) << 8 * i;
    return all;
}

namespace hipkiln {

// Adds to `start` the products of two words' fields, which are signed if it is.
template <int _Width, class _Tp> HIPKILN_INLINE _Tp dot(unsigned a, unsigned b, _Tp start, bool saturates)
{
    int64_t sum = start, least = _Tp(-1) < 1 ? INT32_MIN : 0;
    for (int shift = 0; shift < 32; shift += _Width)
        sum += int64_t(_Tp(a << shift) >> (32 - _Width)) * (_Tp(b << shift) >> (32 - _Width));
    return saturates ? min(max(sum, least), least + UINT32_MAX) : sum;
}

} // namespace hipkiln

#define HIPKILN_DOT(_Tp, _Fields, width)                                                           \
    HIPKILN_SPARE _Tp amd_mixed_dot(_Fields a, _Fields b, _Tp start, bool saturates)               \
    {                                                                                              \
        return hipkiln::dot<width>(__builtin_bit_cast(unsigned, a), __builtin_bit_cast(unsigned, b), \
                                   start, saturates);                                              \
    }
HIPKILN_DOT(int, short2, 16) HIPKILN_DOT(int, char4, 8) HIPKILN_DOT(int, int, 4)
HIPKILN_DOT(unsigned, ushort2, 16) HIPKILN_DOT(unsigned, uchar4, 8) HIPKILN_DOT(unsigned, unsigned, 4)
#undef HIPKILN_DOT
