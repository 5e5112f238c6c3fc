// HIP's qualifiers and built-ins on the CPU. host_block.h runs the threads.
#pragma once

#include <cstdio>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include <hipkiln/types.h>

#define HIPKILN_HOST 1

#ifdef HIPKILN_PROBE
// The first pass finds the kernels by this visibility, and by `retain` those that have none.
#define __global__ __attribute__((used, retain, visibility("protected")))
#elif defined(HIPKILN_CHECKED) && !defined(__clang__)
// The checker sees a struct that is passed by value only where the call is inlined.
#define __global__ __attribute__((flatten))
#else
#define __global__
#endif
#define __device__
#define __host__
#define __constant__
#define __managed__
// It cannot be an attribute, as the C++ library has it within attributes of its own.
#define __noinline__
// A block stays on one CPU thread from start to end.
#if defined(HIPKILN_CHECKED) && !defined(HIPKILN_WATCHED)
// Twice the size of the largest array leaves a gap after each, in which the checker sees an overrun.
#define HIPKILN_SHARED_SPACING 131072
#define __shared__ thread_local __attribute__((aligned(HIPKILN_SHARED_SPACING)))
#else
#define __shared__ thread_local
#endif

#if defined(HIPKILN_PROBE) && !defined(__clang__)
// The first pass reads the bound back from the padding that this puts before the function.
// Without the plus, g++ 12 crashes on the bare name of a constant.
#define __launch_bounds__(threads, ...)                                                            \
    __attribute__((patchable_function_entry(+(threads), +(threads))))
#else
#define __launch_bounds__(...)
#endif

#if defined(HIPKILN_CHECKED) && defined(__SANITIZE_THREAD__)
// g++ would expand these in place, where the checker cannot see them.
#include <string.h>
#define __builtin_memcpy ::memcpy
#define __builtin_memmove ::memmove
#define __builtin_memset ::memset
#endif

#ifdef __clang__
// clang would move accesses through such pointers across a barrier.
#define __restrict__
#endif

namespace hipkiln_builtin {
#ifdef HIPKILN_CHECKED
// The checker is compiled by itself, and sets them. None lies in the gap after a shared array.
inline __shared__ dim3 threadIdx, blockIdx, blockDim, gridDim;
inline __shared__ int warpSize;
#else
// Static, and their addresses are never taken, so that loops keep them in registers.
static thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
static thread_local int warpSize;
#endif
} // namespace hipkiln_builtin
using namespace hipkiln_builtin;

namespace hipkiln {

// What the threads brought to the barrier or wave operation that they last met at.
struct Meeting {
    uint64_t lanes[64];
    uint64_t ballot;
    unsigned votes;
};

#define HIPKILN_BARRIER 0

} // namespace hipkiln

// Waits for the block at HIPKILN_BARRIER, and else for the lanes in `mask` at the source line `site`.
// With the line negated, it waits for just those lanes that come there. A mask of 0 then means that
// they must be exactly a GPU's active lanes. Only a meeting that `orders` is a barrier for memory.
// A kernel that cannot reach this function runs as a plain loop.
extern "C" const hipkiln::Meeting &hipkiln_meet(int site, uint64_t value, uint64_t mask = ~0ull, bool orders = false);
// Ends the launch with this fault.
extern "C" [[noreturn]] void hipkiln_stop(const char *why);

namespace hipkiln {

static inline int lane()
{
    return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) & (warpSize - 1);
}

static inline void sync_lanes(uint64_t mask, int site) { hipkiln_meet(site, 0, mask, true); }
static inline uint64_t active_lanes(int site) { return hipkiln_meet(-site, 1).ballot; }

static inline uint64_t ballot(uint64_t mask, bool vote, int site)
{
    return hipkiln_meet(site, vote, mask).ballot;
}

template <class _Tp> static _Tp read_lane(uint64_t mask, _Tp value, int lane, int site)
{
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    __builtin_memcpy((void *)&value, &hipkiln_meet(site, bits, mask).lanes[lane], sizeof value);
    return value;
}

// Calls `visit` with the number and the value of each lane, in order.
template <class _Tp, class _Fp> static void for_each_lane(uint64_t mask, _Tp value, int site, _Fp visit)
{
    static_assert(sizeof value <= 8, "a wave operation takes one number");
    uint64_t rest = ballot(mask, true, site), bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    for (const Meeting &meeting = hipkiln_meet(site, bits, mask); rest; rest &= rest - 1) {
        __builtin_memcpy((void *)&value, &meeting.lanes[__builtin_ctzll(rest)], sizeof value);
        visit(__builtin_ctzll(rest), value);
    }
}

} // namespace hipkiln

inline void __syncthreads() { hipkiln_meet(HIPKILN_BARRIER, 0); }
inline int __syncthreads_count(int vote) { return hipkiln_meet(HIPKILN_BARRIER, vote != 0).votes; }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
HIPKILN_SPARE void __threadfence_system() { __threadfence(); }

// The clocks count nanoseconds, and all blocks run on one compute unit.
HIPKILN_SPARE long long wall_clock64()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}
HIPKILN_SPARE long long clock64() { return wall_clock64(); }
HIPKILN_SPARE unsigned __smid() { return 0; }

// A GPU's output has appeared when its kernel has ended, where the C library would keep it.
extern "C" [[gnu::format(printf, 1, 2)]] inline int hipkiln_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int bytes = vprintf(format, arguments);
    va_end(arguments);
    fflush(stdout);
    return bytes;
}
namespace std {
using ::hipkiln_printf;
}
#undef printf
#define printf(...) hipkiln_printf(__VA_ARGS__)

// A loop that calls the C library is not vectorised. These two have no call and no branch.
namespace hipkiln {

[[gnu::always_inline]] inline float fast_exp(float x)
{
    float bounded = x > -104 ? x : -104;
    bounded = bounded < 89 ? bounded : 89;
    int twos = int(bounded * 1.442695f + 256.5f) - 256, half = twos >> 1;
    // ln 2 in two parts, of which the first multiplies exactly.
    float r = bounded - twos * 0x1.62ep-1f - twos * 0x1.0bfbe8p-15f;
    float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
    float y = 1 + (r + r * r * (0.5f + r * (1.f / 6 + r * tail)));
    // In two steps, as the whole power of two may be out of range.
    y *= __builtin_bit_cast(float, (half + 127) << 23);
    y *= __builtin_bit_cast(float, (twos - half + 127) << 23);
    return x == x ? y : x;
}

[[gnu::always_inline]] inline float fast_log(float x)
{
    // x = m * 2^twos with m near 1, and ln(m) = 2 atanh(s) for s = (m - 1) / (m + 1).
    bool tiny = x < 0x1p-100f;
    unsigned bits = __builtin_bit_cast(unsigned, tiny ? x * 0x1p50f : x);
    int twos = int(bits - __builtin_bit_cast(unsigned, 0.7071f)) >> 23;
    float m = __builtin_bit_cast(float, bits - (unsigned(twos) << 23));
    float s = (m - 1) / (m + 1), t = s * s;
    float y = s * (2 + t * (2.f / 3 + t * (2.f / 5 + t * (2.f / 7 + t * (2.f / 9)))));
    y += (tiny ? twos - 50 : twos) * 0.6931472f;
    y = x < INFINITY ? y : x;
    y = x == 0 ? -INFINITY : y;
    return x < 0 ? NAN : y;
}

} // namespace hipkiln

// The C library has functions with the names of HIP's fast ones.
#define __expf(x) hipkiln::fast_exp(x)
#define __logf(x) hipkiln::fast_log(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
