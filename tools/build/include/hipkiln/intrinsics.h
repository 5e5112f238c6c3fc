// The intrinsics that read the same on the host and in PTX.
#pragma once

#define HIPKILN_INLINE static __device__ inline

// Numbers. As with fmin and fmax, a NaN loses.

template <class _Ap, class _Bp> HIPKILN_INLINE auto min(_Ap a, _Bp b) -> decltype(a + b)
{
    return a < b || b != b ? a : b;
}

template <class _Ap, class _Bp> HIPKILN_INLINE auto max(_Ap a, _Bp b) -> decltype(a + b)
{
    return a > b || b != b ? a : b;
}

HIPKILN_INLINE float __fdividef(float a, float b) { return a / b; }
template <class _Tp> HIPKILN_INLINE _Tp __ldg(const _Tp *address) { return *address; }

HIPKILN_INLINE double normcdf(double x) { return erfc(x * -0.70710678118654752) / 2; }
HIPKILN_INLINE float normcdff(float x) { return normcdf(x); }

// Newer C libraries declare these two themselves.
#define rsqrtf(x) (1 / sqrtf(x))
#define rsqrt(x) (1 / sqrt(double(x)))

// Bits.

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

// Atomics. They order nothing else, as on a GPU, and return the old value.

namespace hipkiln {

template <class _Tp, class _Fp> HIPKILN_INLINE _Tp update(_Tp *address, _Fp change)
{
    _Tp old = *(volatile _Tp *)address, now;
    do
        now = change(old);
    while (!__atomic_compare_exchange(address, &old, &now, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED));
    return old;
}

} // namespace hipkiln

#define HIPKILN_FETCH(name, _Tp, builtin)                                                          \
    HIPKILN_INLINE _Tp name(_Tp *address, _Tp value) { return builtin(address, value, __ATOMIC_RELAXED); }
#define HIPKILN_UPDATE(name, _Tp, result)                                                          \
    HIPKILN_INLINE _Tp name(_Tp *address, _Tp value)                                               \
    {                                                                                              \
        return hipkiln::update(address, [value](_Tp old) { return (void)old, result; });           \
    }
// g++ lacks some of clang's built-ins.
#ifdef __clang__
#define HIPKILN_EITHER(name, _Tp, builtin, result) HIPKILN_FETCH(name, _Tp, builtin)
#else
#define HIPKILN_EITHER(name, _Tp, builtin, result) HIPKILN_UPDATE(name, _Tp, result)
#endif

#define HIPKILN_INTEGER_ATOMICS(_Tp)                                                               \
    HIPKILN_FETCH(atomicAdd, _Tp, __atomic_fetch_add)                                              \
    HIPKILN_FETCH(atomicSub, _Tp, __atomic_fetch_sub)                                              \
    HIPKILN_FETCH(atomicAnd, _Tp, __atomic_fetch_and)                                              \
    HIPKILN_FETCH(atomicOr, _Tp, __atomic_fetch_or)                                                \
    HIPKILN_FETCH(atomicXor, _Tp, __atomic_fetch_xor)                                              \
    HIPKILN_FETCH(atomicExch, _Tp, __atomic_exchange_n)                                            \
    HIPKILN_EITHER(atomicMin, _Tp, __atomic_fetch_min, min(old, value))                            \
    HIPKILN_EITHER(atomicMax, _Tp, __atomic_fetch_max, max(old, value))                            \
    HIPKILN_INLINE _Tp atomicCAS(_Tp *address, _Tp old, _Tp now)                                   \
    {                                                                                              \
        __atomic_compare_exchange_n(address, &old, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
        return old;                                                                                \
    }
HIPKILN_INTEGER_ATOMICS(int)
HIPKILN_INTEGER_ATOMICS(unsigned)
HIPKILN_INTEGER_ATOMICS(unsigned long)
HIPKILN_INTEGER_ATOMICS(unsigned long long)
HIPKILN_EITHER(atomicMin, long long, __atomic_fetch_min, min(old, value))
HIPKILN_EITHER(atomicMax, long long, __atomic_fetch_max, max(old, value))

#define HIPKILN_REAL_ATOMICS(_Tp)                                                                  \
    HIPKILN_EITHER(atomicAdd, _Tp, __atomic_fetch_add, old + value)                                \
    HIPKILN_UPDATE(atomicExch, _Tp, value)                                                         \
    HIPKILN_UPDATE(atomicMin, _Tp, min(old, value))                                                \
    HIPKILN_UPDATE(atomicMax, _Tp, max(old, value))
HIPKILN_REAL_ATOMICS(float)
HIPKILN_REAL_ATOMICS(double)

#undef HIPKILN_REAL_ATOMICS
#undef HIPKILN_INTEGER_ATOMICS
#undef HIPKILN_EITHER
#undef HIPKILN_UPDATE
#undef HIPKILN_FETCH

// Blocks and waves. By `site` the host finds lanes that have gone separate ways.

HIPKILN_INLINE int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
HIPKILN_INLINE int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

#define HIPKILN_SITE int site = __builtin_LINE()

namespace hipkiln {

// HIP insists on this, as 0xffffffff would name only half of a wave of 64.
template <class _Mp> HIPKILN_INLINE uint64_t wave_mask(_Mp mask)
{
    static_assert(sizeof mask == 8, "HIP's masks have 64 bits, as ~0ull has; for CUDA's 32 bits, "
                                    "build with CUDA's spellings");
    return mask;
}

} // namespace hipkiln

HIPKILN_INLINE unsigned __lane_id() { return hipkiln::lane(); }
HIPKILN_INLINE unsigned long long __activemask(HIPKILN_SITE) { return hipkiln::active_lanes(site); }

template <class _Mp = uint64_t> HIPKILN_INLINE void __syncwarp(_Mp mask = ~0ull, HIPKILN_SITE)
{
    hipkiln::sync_lanes(hipkiln::wave_mask(mask), site);
}

#define HIPKILN_VOTE(_Tp, name, ask, answer)                                                       \
    template <class _Mp> HIPKILN_INLINE _Tp name##_sync(_Mp mask, int vote, HIPKILN_SITE)          \
    {                                                                                              \
        return hipkiln::ballot(hipkiln::wave_mask(mask), ask, site) answer;                        \
    }                                                                                              \
    HIPKILN_INLINE _Tp name(int vote, HIPKILN_SITE) { return name##_sync(~0ull, vote, site); }
HIPKILN_VOTE(unsigned long long, __ballot, vote, )
HIPKILN_VOTE(int, __any, vote, != 0)
HIPKILN_VOTE(int, __all, !vote, == 0)
#undef HIPKILN_VOTE

// `source` is the lane to read, given `self`, and `first` of its group of `width` lanes.
#define HIPKILN_SHUFFLE(name, source)                                                              \
    template <class _Mp, class _Tp>                                                                \
    HIPKILN_INLINE _Tp name##_sync(_Mp mask, _Tp value, int n, int width = warpSize, HIPKILN_SITE) \
    {                                                                                              \
        static_assert(sizeof value <= 8, "a shuffle moves one number");                            \
        int self = hipkiln::lane(), first = self & ~(width - 1);                                   \
        return hipkiln::read_lane(hipkiln::wave_mask(mask), value, (source) & (warpSize - 1), site); \
    }                                                                                              \
    template <class _Tp> HIPKILN_INLINE _Tp name(_Tp value, int n, int width = warpSize, HIPKILN_SITE) \
    {                                                                                              \
        return name##_sync(~0ull, value, n, width, site);                                          \
    }
HIPKILN_SHUFFLE(__shfl, first + (n & (width - 1)))
HIPKILN_SHUFFLE(__shfl_up, self - n < first ? self : self - n)
HIPKILN_SHUFFLE(__shfl_down, self + n >= first + width ? self : self + n)
HIPKILN_SHUFFLE(__shfl_xor, (self ^ n) >= first + width ? self : self ^ n)

#undef HIPKILN_SHUFFLE
#undef HIPKILN_SITE
#undef HIPKILN_INLINE
