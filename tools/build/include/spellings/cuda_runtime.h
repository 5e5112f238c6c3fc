// CUDA's spellings of HIP, for every target: see docs/reference/portable-hip.md.
#pragma once

#include <assert.h>
#include <string.h>

#include <hip/hip_runtime.h>
#ifdef __AMDGPU__
// As CUDA's header does, this gives host code `isfinite` and its like without `std::`.
#include <math.h>
#endif

#include <hipkiln/cache_hints.h>
#include <hipkiln/cuda_runtime_names.h>

#define HIPKILN_CUDA_SPELLINGS 1

// Sources leave out their kernels for half precision and bfloat16 below this value. What it
// promises beyond these headers, such as PTX or tensor cores, does not compile.
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 800
#endif

#define HIPKILN_INLINE static __device__ inline
#define HIPKILN_SITE [[maybe_unused]] int site = __builtin_LINE()

// A warp has 32 lanes everywhere, so a wave of 64 holds two, which do not see each other.

HIPKILN_INLINE unsigned __hipkiln_first_lane() { return warpSize == 32 ? 0 : __lane_id() & 32; }

#ifdef __AMDGPU__
// The lanes that make a call are the active ones, so only a ballot needs its mask.
#define HIPKILN_BALLOT(vote) __ballot(vote)
#define HIPKILN_ACTIVE __ballot(1)
#define HIPKILN_SYNC                                                                               \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");                                         \
    __builtin_amdgcn_wave_barrier();                                                               \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront")
#define HIPKILN_MOVE(name)                                                                         \
    int words[(sizeof value + 3) / 4] = {};                                                        \
    __builtin_memcpy(words, &value, sizeof value);                                                 \
    for (int &word : words)                                                                        \
        word = __##name(word, n & 31, width);                                                      \
    __builtin_memcpy(&value, words, sizeof value)
#else
#define HIPKILN_MASK uint64_t(mask) << __hipkiln_first_lane()
#define HIPKILN_BALLOT(vote) __ballot_sync(HIPKILN_MASK, vote, site)
#define HIPKILN_ACTIVE __activemask(site)
#define HIPKILN_SYNC __syncwarp(HIPKILN_MASK, site)
#define HIPKILN_MOVE(name) value = __##name##_sync(HIPKILN_MASK, value, n & 31, width, site)
#endif

HIPKILN_INLINE unsigned __hipkiln_ballot(unsigned mask, int vote, HIPKILN_SITE)
{
    return unsigned(HIPKILN_BALLOT(vote) >> __hipkiln_first_lane()) & mask;
}
HIPKILN_INLINE int __hipkiln_any(unsigned mask, int vote, HIPKILN_SITE)
{
    return __hipkiln_ballot(mask, vote, site) != 0;
}
HIPKILN_INLINE int __hipkiln_all(unsigned mask, int vote, HIPKILN_SITE)
{
    return __hipkiln_ballot(mask, !vote, site) == 0;
}
HIPKILN_INLINE unsigned __hipkiln_activemask(HIPKILN_SITE)
{
    return unsigned(HIPKILN_ACTIVE >> __hipkiln_first_lane());
}
HIPKILN_INLINE void __hipkiln_syncwarp([[maybe_unused]] unsigned mask = ~0u, HIPKILN_SITE) { HIPKILN_SYNC; }

#define HIPKILN_SHUFFLE(name)                                                                      \
    template <class _Tp>                                                                           \
    HIPKILN_INLINE _Tp __hipkiln_##name([[maybe_unused]] unsigned mask, _Tp value, int n,          \
                                        int width = 32, HIPKILN_SITE)                              \
    {                                                                                              \
        HIPKILN_MOVE(name);                                                                        \
        return value;                                                                              \
    }
HIPKILN_SHUFFLE(shfl)
HIPKILN_SHUFFLE(shfl_up)
HIPKILN_SHUFFLE(shfl_down)
HIPKILN_SHUFFLE(shfl_xor)

constexpr int __hipkiln_warp_size = 32;
#undef warpSize
#define warpSize __hipkiln_warp_size
#define __ballot_sync __hipkiln_ballot
#define __any_sync __hipkiln_any
#define __all_sync __hipkiln_all
#define __activemask __hipkiln_activemask
#define __syncwarp __hipkiln_syncwarp
#define __shfl_sync __hipkiln_shfl
#define __shfl_up_sync __hipkiln_shfl_up
#define __shfl_down_sync __hipkiln_shfl_down
#define __shfl_xor_sync __hipkiln_shfl_xor

// These would span a whole wave, where the source counts on 32 lanes.
#define HIPKILN_WHOLE_WAVE                                                                         \
    _Pragma("GCC error \"with CUDA's spellings a warp has 32 lanes, but this spans a whole wave: use __shfl_sync, __ballot_sync and their like, or build this source without CUDA's spellings\"") 0
#define __shfl(...) HIPKILN_WHOLE_WAVE
#define __shfl_up(...) HIPKILN_WHOLE_WAVE
#define __shfl_down(...) HIPKILN_WHOLE_WAVE
#define __shfl_xor(...) HIPKILN_WHOLE_WAVE
#define __ballot(...) HIPKILN_WHOLE_WAVE
#define __any(...) HIPKILN_WHOLE_WAVE
#define __all(...) HIPKILN_WHOLE_WAVE
#define __lane_id() HIPKILN_WHOLE_WAVE
#define __ballot64(...) HIPKILN_WHOLE_WAVE
#define __lanemask_eq() HIPKILN_WHOLE_WAVE
#define __lanemask_lt() HIPKILN_WHOLE_WAVE
#define __lanemask_gt() HIPKILN_WHOLE_WAVE
#define __match_any(...) HIPKILN_WHOLE_WAVE
#define __match_all(...) HIPKILN_WHOLE_WAVE
#define __match_any_sync(...) HIPKILN_WHOLE_WAVE
#define __match_all_sync(...) HIPKILN_WHOLE_WAVE
#define __reduce_add_sync(...) HIPKILN_WHOLE_WAVE
#define __reduce_min_sync(...) HIPKILN_WHOLE_WAVE
#define __reduce_max_sync(...) HIPKILN_WHOLE_WAVE
#define __reduce_and_sync(...) HIPKILN_WHOLE_WAVE
#define __reduce_or_sync(...) HIPKILN_WHOLE_WAVE
#define __reduce_xor_sync(...) HIPKILN_WHOLE_WAVE

// What HIP lacks. They are templates, so that a source's own definition, or a newer HIP's, wins.

#ifdef HIPKILN_HOST
template <class = void> HIPKILN_INLINE void __trap() { hipkiln_stop("it has called __trap"); }
#else
template <class = void> HIPKILN_INLINE void __trap() { __builtin_trap(); }
#endif

// CUDA compares a signed and an unsigned integer as unsigned, and HIP as two doubles.
#define HIPKILN_MIXED(_Tp, _Ap, _Bp)                                                               \
    template <class = void> HIPKILN_INLINE _Tp min(_Ap a, _Bp b) { return (_Tp)a < (_Tp)b ? a : b; } \
    template <class = void> HIPKILN_INLINE _Tp max(_Ap a, _Bp b) { return (_Tp)a > (_Tp)b ? a : b; }
#define HIPKILN_UNSIGNED(_Tp)                                                                      \
    HIPKILN_MIXED(unsigned _Tp, unsigned _Tp, unsigned _Tp)                                        \
    HIPKILN_MIXED(unsigned _Tp, unsigned _Tp, _Tp) HIPKILN_MIXED(unsigned _Tp, _Tp, unsigned _Tp)
HIPKILN_UNSIGNED(int) HIPKILN_UNSIGNED(long) HIPKILN_UNSIGNED(long long)
#undef HIPKILN_UNSIGNED
#undef HIPKILN_MIXED

#ifdef __AMDGPU__
template <class = void>
HIPKILN_INLINE unsigned short atomicCAS(unsigned short *address, unsigned short old, unsigned short now)
{
    __atomic_compare_exchange_n(address, &old, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return old;
}
#endif

#if defined(__NVPTX__) && __CUDA_ARCH__ >= 610
#define HIPKILN_DOT(_Byte, type) asm("dp4a." type "." type " %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b))
#else
#define HIPKILN_DOT(_Byte, type)                                                                   \
    for (int shift = 0; shift < 32; shift += 8)                                                    \
    sum = unsigned(sum) + (_Byte)(a >> shift) * (_Byte)(b >> shift)
#endif
template <class = void> HIPKILN_INLINE int __dp4a(int a, int b, int sum)
{
    HIPKILN_DOT(signed char, "s32");
    return sum;
}
template <class = void> HIPKILN_INLINE unsigned __dp4a(unsigned a, unsigned b, unsigned sum)
{
    HIPKILN_DOT(unsigned char, "u32");
    return sum;
}

template <class = void> HIPKILN_INLINE unsigned __vsubss4(unsigned a, unsigned b)
{
    unsigned all = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        int each = (signed char)(a >> shift) - (signed char)(b >> shift);
        all |= unsigned((each < -128 ? -128 : each > 127 ? 127 : each) & 255) << shift;
    }
    return all;
}

#undef HIPKILN_DOT
#undef HIPKILN_SHUFFLE
#undef HIPKILN_MOVE
#undef HIPKILN_SYNC
#undef HIPKILN_ACTIVE
#undef HIPKILN_BALLOT
#undef HIPKILN_MASK
#undef HIPKILN_SITE
#undef HIPKILN_INLINE
