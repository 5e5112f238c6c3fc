// HIP's qualifiers and built-ins on an NVIDIA GPU, from clang's own and no CUDA toolkit.
#pragma once

#define HIPKILN_CUDA 1

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __managed__ __device__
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

// Calls `visit` with the number and the value of each lane, in order.
template <class _Tp, class _Fp> static __device__ void for_each_lane(uint64_t mask, _Tp value, int, _Fp visit)
{
    for (uint64_t rest = ballot(mask, true, 0); rest; rest &= rest - 1)
        visit(__builtin_ctzll(rest), read_lane(mask, value, __builtin_ctzll(rest), 0));
}

template <class _Tp> static __device__ bool same_bits(_Tp a, _Tp b)
{
    uint64_t bits[2] = {};
    __builtin_memcpy(bits, &a, sizeof a);
    __builtin_memcpy(bits + 1, &b, sizeof b);
    return bits[0] == bits[1];
}

} // namespace hipkiln

// __syncthreads is built into clang.
static __device__ inline int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
static __device__ inline void __threadfence_block() { __nvvm_membar_cta(); }
static __device__ inline void __threadfence() { __nvvm_membar_gl(); }
HIPKILN_SPARE void __threadfence_system() { __nvvm_membar_sys(); }

HIPKILN_SPARE long long clock64() { return __nvvm_read_ptx_sreg_clock64(); }
HIPKILN_SPARE long long clock() { return clock64(); }
HIPKILN_SPARE unsigned __smid() { return __nvvm_read_ptx_sreg_smid(); }
HIPKILN_SPARE long long wall_clock64()
{
    long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

// The driver has these three, the first under the name vprintf, which clang calls.
extern "C" __device__ int printf(const char *, ...);
extern "C" __device__ void *malloc(size_t);
extern "C" __device__ void free(void *);

HIPKILN_INLINE void *memcpy(void *to, const void *from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
HIPKILN_INLINE void *memset(void *to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }
HIPKILN_SPARE void abort() { __builtin_trap(); }

// What the C library's assert calls.
static __device__ inline void __assert_fail(const char *, const char *, unsigned, const char *)
{
    __builtin_trap();
}
