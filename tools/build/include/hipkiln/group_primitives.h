// What cooperative groups ask of a target: the operations of a tile, and the grid's barrier.
// A tile is `size` neighbouring lanes of one wave, and starts at a multiple of its size.
#pragma once

#include <hip/hip_runtime.h>

#ifdef HIPKILN_HOST
// host_module.h defines it. A kernel that can reach it gets a cooperative launch.
extern "C" void hipkiln_sync_grid();
#endif

#define HIPKILN_INLINE static __device__ __forceinline__

namespace hipkiln::groups {

#if defined(HIPKILN_HOST) && !defined(HIPKILN_CUDA_SPELLINGS)
constexpr unsigned LARGEST_TILE = 64;
#else
constexpr unsigned LARGEST_TILE = 32;
#endif

HIPKILN_INLINE unsigned rank_in_block()
{
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

HIPKILN_INLINE unsigned threads_in_block() { return blockDim.x * blockDim.y * blockDim.z; }

HIPKILN_INLINE uint64_t low_bits(unsigned count) { return ~0ull >> (64 - count); }

#ifdef __AMDGPU__

// An AMD target comes here only with CUDA's spellings, whose macros the brackets get past. The
// lanes that make a call are the active ones, so there is no mask.

HIPKILN_INLINE void sync_tile(unsigned, int) { __syncwarp(); }

HIPKILN_INLINE uint64_t ballot_in_tile(unsigned size, bool vote, int)
{
    return (__ballot)(vote) >> ((__lane_id)() & -size) & low_bits(size);
}

using Word = int;

HIPKILN_INLINE Word read_word(unsigned size, Word word, unsigned rank, int)
{
    return (__shfl)(word, rank, size);
}

HIPKILN_INLINE void sync_grid() { __ockl_grid_sync(); }

#else

HIPKILN_INLINE unsigned first_lane(unsigned size) { return hipkiln::lane() & -size; }

HIPKILN_INLINE uint64_t lanes_of_tile(unsigned size)
{
#ifdef HIPKILN_HOST
    if (size > 32 && warpSize == 32)
        hipkiln_stop("a tile has 64 threads, but a wave has 32: make the tile smaller");
#endif
    return low_bits(size) << first_lane(size);
}

HIPKILN_INLINE void sync_tile(unsigned size, int site)
{
    hipkiln::sync_lanes(lanes_of_tile(size), site);
}

HIPKILN_INLINE uint64_t ballot_in_tile(unsigned size, bool vote, int site)
{
    return hipkiln::ballot(lanes_of_tile(size), vote, site) >> first_lane(size);
}

#ifdef HIPKILN_HOST
using Word = uint64_t;
#else
using Word = int;
#endif

HIPKILN_INLINE Word read_word(unsigned size, Word word, unsigned rank, int site)
{
    return hipkiln::read_lane(lanes_of_tile(size), word, first_lane(size) + rank, site);
}

#ifdef HIPKILN_HOST
HIPKILN_INLINE void wait_for_other_blocks() { hipkiln_sync_grid(); }
#else
// NVIDIA's driver gives a cooperative launch a counter, in the second word at the address in these
// two registers. hipkiln knows such a kernel by them. The counter's low bits count the blocks that
// have come, and must be 0 between barriers. Its top bit changes to let them go.
HIPKILN_INLINE void wait_for_other_blocks()
{
    constexpr unsigned ROUND = 1u << 31;
    unsigned high, low;
    asm volatile("mov.u32 %0, %%envreg1;" : "=r"(high));
    asm volatile("mov.u32 %0, %%envreg2;" : "=r"(low));
    if (!(high | low))
        __builtin_trap();
    unsigned *counter = (unsigned *)(uint64_t(high) << 32 | low) + 1;
    unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    __threadfence();
    unsigned found = atomicAdd(counter, 1u);
    if (found % ROUND == blocks - 1)
        atomicAdd(counter, ROUND - blocks);
    while ((*(volatile unsigned *)counter & ROUND) == (found & ROUND)) {
    }
    __threadfence();
}
#endif

HIPKILN_INLINE void sync_grid()
{
    __syncthreads();
    if (rank_in_block() == 0)
        wait_for_other_blocks();
    __syncthreads();
}

#endif

// The value of the tile's thread of this rank. It may be a structure.
template <class _Tp> HIPKILN_INLINE _Tp read_in_tile(unsigned size, _Tp value, unsigned rank, int site)
{
    static_assert(__is_trivially_copyable(_Tp), "a shuffle copies the bytes of its value");
    Word words[(sizeof value + sizeof(Word) - 1) / sizeof(Word)] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (Word &word : words)
        word = read_word(size, word, rank, site);
    __builtin_memcpy((void *)&value, words, sizeof value);
    return value;
}

} // namespace hipkiln::groups

#undef HIPKILN_INLINE
