// HIP's qualifiers and built-ins on the CPU. host_block.h runs the threads.
#pragma once

#include <math.h>

#include <hipkiln/types.h>

#define HIPKILN_HOST 1

#ifdef HIPKILN_PROBE
// The first pass finds the kernels by this visibility, and by `retain` those that have none.
#define __global__ __attribute__((used, retain, visibility("protected")))
#else
#define __global__
#endif
#define __device__
#define __host__
#define __constant__
// A block stays on one CPU thread from start to end.
#define __shared__ thread_local

#if defined(HIPKILN_PROBE) && !defined(__clang__)
// The first pass reads the bound back from the padding that this puts before the function.
// Without the plus, g++ 12 crashes on the bare name of a constant.
#define __launch_bounds__(threads, ...)                                                            \
    __attribute__((patchable_function_entry(+(threads), +(threads))))
#else
#define __launch_bounds__(...)
#endif

#ifdef __clang__
// clang would move accesses through such pointers across a barrier.
#define __restrict__
#endif

// Static, and their addresses are never taken, so that loops keep them in registers.
namespace hipkiln_builtin {
static thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
static thread_local int warpSize;
} // namespace hipkiln_builtin
using namespace hipkiln_builtin;

namespace hipkiln {

// What the threads brought to the barrier or wave operation that they last met at.
struct Meeting {
    uint64_t lanes[64];
    uint64_t ballot;
    unsigned votes;
};

constexpr int BARRIER = 0;

} // namespace hipkiln

// Waits for the block at BARRIER, and else for the wave at the source line `site`.
// A kernel that cannot reach this function runs as a plain loop.
extern "C" const hipkiln::Meeting &hipkiln_meet(int site, uint64_t value);

namespace hipkiln {

static inline int lane()
{
    return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) & (warpSize - 1);
}

static inline uint64_t ballot(bool vote, int site) { return hipkiln_meet(site, vote).ballot; }

template <class T> static T read_lane(T value, int lane, int site)
{
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    __builtin_memcpy(&value, &hipkiln_meet(site, bits).lanes[lane], sizeof value);
    return value;
}

} // namespace hipkiln

inline void __syncthreads() { hipkiln_meet(hipkiln::BARRIER, 0); }
inline int __syncthreads_count(int vote) { return hipkiln_meet(hipkiln::BARRIER, vote != 0).votes; }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// The C library has functions with the names of HIP's fast ones.
#define __expf(x) expf(x)
#define __logf(x) logf(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
