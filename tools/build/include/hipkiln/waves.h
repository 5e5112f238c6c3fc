// Operations of blocks and waves, which read the same on the host and in PTX. By `site` the host
// finds lanes that have gone separate ways.
#pragma once

HIPKILN_INLINE int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
HIPKILN_INLINE int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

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

HIPKILN_SPARE unsigned long long __ballot64(int vote, HIPKILN_SITE) { return __ballot(vote, site); }
HIPKILN_SPARE uint64_t __lanemask_eq() { return uint64_t(1) << __lane_id(); }
HIPKILN_SPARE uint64_t __lanemask_lt(HIPKILN_SITE) { return __activemask(site) & (__lanemask_eq() - 1); }
HIPKILN_SPARE uint64_t __lanemask_gt(HIPKILN_SITE) { return __activemask(site) & -(2 * __lanemask_eq()); }

// These add to `sum` the bits of `mask` that stand for lower lanes.
HIPKILN_SPARE unsigned __mbcnt_lo(unsigned mask, unsigned sum) { return sum + __popcll(mask & (__lanemask_eq() - 1)); }
HIPKILN_SPARE unsigned __mbcnt_hi(unsigned mask, unsigned sum)
{
    return sum + __popcll(mask & (__lanemask_eq() - 1) >> 32);
}

template <class _Mp, class _Tp>
HIPKILN_INLINE unsigned long long __match_any_sync(_Mp mask, _Tp value, HIPKILN_SITE)
{
    unsigned long long same = 0;
    hipkiln::for_each_lane(hipkiln::wave_mask(mask), value, site,
                           [&](int lane, _Tp other) { same |= uint64_t(other == value) << lane; });
    return same;
}

template <class _Mp, class _Tp>
HIPKILN_INLINE unsigned long long __match_all_sync(_Mp mask, _Tp value, int *are_equal, HIPKILN_SITE)
{
    unsigned long long same = __match_any_sync(mask, value, site);
    *are_equal = same == __ballot_sync(mask, 1, site);
    return *are_equal ? same : 0;
}

template <class _Tp> HIPKILN_INLINE unsigned long long __match_any(_Tp value, HIPKILN_SITE)
{
    return __match_any_sync(~0ull, value, site);
}

template <class _Tp> HIPKILN_INLINE unsigned long long __match_all(_Tp value, int *are_equal, HIPKILN_SITE)
{
    return __match_all_sync(~0ull, value, are_equal, site);
}

#define HIPKILN_REDUCE(name, result)                                                               \
    template <class _Mp, class _Tp>                                                                \
    HIPKILN_INLINE _Tp __reduce_##name##_sync(_Mp mask, _Tp all, HIPKILN_SITE)                     \
    {                                                                                              \
        int seen = 0;                                                                              \
        hipkiln::for_each_lane(hipkiln::wave_mask(mask), all, site,                                \
                               [&](int, _Tp one) { all = seen++ ? _Tp(result) : one; });           \
        return all;                                                                                \
    }
HIPKILN_REDUCE(add, all + one) HIPKILN_REDUCE(min, min(all, one)) HIPKILN_REDUCE(max, max(all, one))
HIPKILN_REDUCE(and, all & one) HIPKILN_REDUCE(or, all | one) HIPKILN_REDUCE(xor, all ^ one)
#undef HIPKILN_REDUCE
