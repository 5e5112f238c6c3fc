// HIP's qualifiers and built-ins on an NVIDIA GPU, from clang's own and no CUDA toolkit.
#pragma once

#define HIPKILN_CUDA 1

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
// HIP's second bound counts waves and CUDA's counts blocks. It is only a hint.
#define __launch_bounds__(threads, ...) __attribute__((launch_bounds(threads)))

#include <hipkiln/types.h>

#define HIPKILN_AXIS(reg, axis)                                                                    \
    __declspec(property(get = get_##axis)) unsigned axis;                                          \
    static __device__ __forceinline__ unsigned get_##axis()                                        \
    {                                                                                              \
        return __nvvm_read_ptx_sreg_##reg##_##axis();                                              \
    }
#define HIPKILN_BUILTIN(name, reg)                                                                 \
    struct hipkiln_##reg {                                                                         \
        HIPKILN_AXIS(reg, x) HIPKILN_AXIS(reg, y) HIPKILN_AXIS(reg, z)                             \
        __device__ __forceinline__ operator dim3() const { return {x, y, z}; }                     \
    };                                                                                             \
    static constexpr __device__ hipkiln_##reg name{};
HIPKILN_BUILTIN(threadIdx, tid)
HIPKILN_BUILTIN(blockIdx, ctaid)
HIPKILN_BUILTIN(blockDim, ntid)
HIPKILN_BUILTIN(gridDim, nctaid)
#undef HIPKILN_BUILTIN
#undef HIPKILN_AXIS

constexpr int warpSize = 32;

namespace hipkiln {

// Lanes that have returned do not count, so a full mask is right when all others take part.
static __device__ inline int lane() { return __nvvm_read_ptx_sreg_laneid(); }
static __device__ inline void sync_lanes(uint64_t mask, int) { __nvvm_bar_warp_sync(mask); }

static __device__ inline uint64_t active_lanes(int)
{
    unsigned mask;
    asm volatile("activemask.b32 %0;" : "=r"(mask));
    return mask;
}

static __device__ inline uint64_t ballot(uint64_t mask, bool vote, int)
{
    return __nvvm_vote_ballot_sync(mask, vote) & mask;
}

template <class _Tp> static __device__ _Tp read_lane(uint64_t mask, _Tp value, int lane, int)
{
    int words[(sizeof value + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (int &word : words)
        word = __nvvm_shfl_sync_idx_i32(mask, word, lane, warpSize - 1);
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}

} // namespace hipkiln

// __syncthreads is built into clang.
static __device__ inline int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
static __device__ inline void __threadfence_block() { __nvvm_membar_cta(); }
static __device__ inline void __threadfence() { __nvvm_membar_gl(); }

// What the C library's assert calls. PTX has nothing to print with.
static __device__ inline void __assert_fail(const char *, const char *, unsigned, const char *)
{
    __builtin_trap();
}
