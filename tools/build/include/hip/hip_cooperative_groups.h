// Cooperative groups: the grid, a block, and tiles of a block. See docs/reference/portable-hip.md.
#pragma once

#include <hipkiln/group_primitives.h>

#define HIPKILN_INLINE __device__ __forceinline__
// By `site` the host finds lanes that have gone separate ways.
#define HIPKILN_SITE int site = __builtin_LINE()

namespace cooperative_groups {

// A block or a tile, whichever it is. The grid is none, so that only a kernel that names the grid's
// barrier needs a cooperative launch.
class thread_group {
  public:
    HIPKILN_INLINE unsigned size() const
    {
        return __tile ? __tile : hipkiln::groups::threads_in_block();
    }
    HIPKILN_INLINE unsigned num_threads() const { return size(); }
    // For a block, the mask has every bit.
    HIPKILN_INLINE unsigned thread_rank() const
    {
        return hipkiln::groups::rank_in_block() & (__tile - 1);
    }
    HIPKILN_INLINE bool is_valid() const { return true; }
    HIPKILN_INLINE void sync(HIPKILN_SITE) const
    {
        if (__tile)
            hipkiln::groups::sync_tile(__tile, site);
        else
            __syncthreads();
    }

  protected:
    HIPKILN_INLINE explicit thread_group(unsigned tile) : __tile(tile) {}

  private:
    friend HIPKILN_INLINE thread_group tiled_partition(const thread_group &, unsigned);
    // Its threads, or 0 for a block.
    unsigned __tile;
};

class thread_block : public thread_group {
  public:
    static HIPKILN_INLINE unsigned size() { return hipkiln::groups::threads_in_block(); }
    static HIPKILN_INLINE unsigned num_threads() { return size(); }
    static HIPKILN_INLINE unsigned thread_rank() { return hipkiln::groups::rank_in_block(); }
    static HIPKILN_INLINE dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
    static HIPKILN_INLINE dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
    static HIPKILN_INLINE dim3 group_dim() { return {blockDim.x, blockDim.y, blockDim.z}; }
    static HIPKILN_INLINE dim3 dim_threads() { return group_dim(); }
    static HIPKILN_INLINE void sync(int = 0) { __syncthreads(); }

  private:
    friend HIPKILN_INLINE thread_block this_thread_block();
    HIPKILN_INLINE thread_block() : thread_group(0) {}
};

HIPKILN_INLINE thread_block this_thread_block() { return {}; }

// Every tile converts to the one whose parent is `void`.
template <unsigned _Size, class _Parent = void> class thread_block_tile;

template <unsigned _Size> class thread_block_tile<_Size, void> : public thread_group {
    static_assert(_Size && !(_Size & (_Size - 1)) && _Size <= hipkiln::groups::LARGEST_TILE,
                  "a tile's size must be a power of two, and no larger than a wave");

    // A bit for each thread, by its rank in the tile.
#ifdef HIPKILN_CUDA_SPELLINGS
    using _Mask = unsigned;
#else
    using _Mask = unsigned long long;
#endif

  public:
    static constexpr HIPKILN_INLINE unsigned size() { return _Size; }
    static constexpr HIPKILN_INLINE unsigned num_threads() { return _Size; }
    static HIPKILN_INLINE unsigned thread_rank() { return hipkiln::groups::rank_in_block() % _Size; }
    // Its number among the tiles of its parent, and how many they are.
    HIPKILN_INLINE unsigned meta_group_rank() const { return __rank; }
    HIPKILN_INLINE unsigned meta_group_size() const { return __count; }
    static HIPKILN_INLINE void sync(HIPKILN_SITE) { hipkiln::groups::sync_tile(_Size, site); }

    // A thread whose source lies outside the tile keeps its own value, except in `shfl`.
    template <class _Tp> HIPKILN_INLINE _Tp shfl(_Tp value, int rank, HIPKILN_SITE) const
    {
        return hipkiln::groups::read_in_tile(_Size, value, unsigned(rank) % _Size, site);
    }
    template <class _Tp> HIPKILN_INLINE _Tp shfl_up(_Tp value, unsigned delta, HIPKILN_SITE) const
    {
        unsigned self = thread_rank();
        return shfl(value, delta <= self ? self - delta : self, site);
    }
    template <class _Tp> HIPKILN_INLINE _Tp shfl_down(_Tp value, unsigned delta, HIPKILN_SITE) const
    {
        unsigned self = thread_rank();
        return shfl(value, delta < _Size - self ? self + delta : self, site);
    }
    template <class _Tp> HIPKILN_INLINE _Tp shfl_xor(_Tp value, unsigned bits, HIPKILN_SITE) const
    {
#ifdef HIPKILN_HOST
        // A GPU would read an earlier tile, which need not be there.
        if (bits >= _Size)
            hipkiln_stop("shfl_xor of a tile names a lane outside that tile");
#endif
        return shfl(value, thread_rank() ^ bits, site);
    }

    HIPKILN_INLINE _Mask ballot(int vote, HIPKILN_SITE) const
    {
        return hipkiln::groups::ballot_in_tile(_Size, vote, site);
    }
    HIPKILN_INLINE int any(int vote, HIPKILN_SITE) const { return ballot(vote, site) != 0; }
    HIPKILN_INLINE int all(int vote, HIPKILN_SITE) const { return ballot(!vote, site) == 0; }

    // The threads whose value has the same bits.
    template <class _Tp> HIPKILN_INLINE _Mask match_any(_Tp value, HIPKILN_SITE) const
    {
        static_assert(sizeof value <= 8, "a match compares one number");
        uint64_t bits = 0;
        __builtin_memcpy(&bits, &value, sizeof value);
        _Mask same = 0;
        for (_Mask rest = ballot(1, site); rest; rest &= rest - 1) {
            int rank = __builtin_ctzll(rest);
            same |= _Mask(shfl(bits, rank, site) == bits) << rank;
        }
        return same;
    }
    template <class _Tp> HIPKILN_INLINE _Mask match_all(_Tp value, int &is_same, HIPKILN_SITE) const
    {
        _Mask present = ballot(1, site);
        is_same = match_any(value, site) == present;
        return is_same ? present : 0;
    }

  protected:
    HIPKILN_INLINE thread_block_tile(unsigned rank, unsigned count)
        : thread_group(_Size), __rank(rank), __count(count)
    {
    }

  private:
    unsigned __rank, __count;
};

template <unsigned _Size, class _Parent> class thread_block_tile : public thread_block_tile<_Size> {
  public:
    HIPKILN_INLINE explicit thread_block_tile(const _Parent &parent)
        : thread_block_tile<_Size>(parent.thread_rank() / _Size, (parent.size() + _Size - 1) / _Size)
    {
    }
};

template <unsigned _Size>
HIPKILN_INLINE thread_block_tile<_Size, thread_block> tiled_partition(const thread_block &parent)
{
    return thread_block_tile<_Size, thread_block>(parent);
}

template <unsigned _Size, unsigned _Whole, class _Up>
HIPKILN_INLINE auto tiled_partition(const thread_block_tile<_Whole, _Up> &parent)
{
    static_assert(_Size <= _Whole, "a tile cannot be larger than its parent");
    return thread_block_tile<_Size, thread_block_tile<_Whole, _Up>>(parent);
}

HIPKILN_INLINE thread_group tiled_partition(const thread_group &parent, unsigned size)
{
    unsigned most = parent.__tile ? parent.__tile : unsigned(warpSize);
    if (!size || size & (size - 1) || size > most) {
#ifdef HIPKILN_HOST
        hipkiln_stop("a tile's size must be a power of two, and no larger than a wave or its parent");
#else
        __builtin_trap();
#endif
    }
    return thread_group(size);
}

HIPKILN_INLINE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }

class grid_group {
    // HIP counts a grid's threads in 32 bits.
#ifdef HIPKILN_CUDA_SPELLINGS
    using _Count = unsigned long long;
#else
    using _Count = unsigned;
#endif

  public:
    static HIPKILN_INLINE _Count num_blocks() { return _Count(gridDim.x) * gridDim.y * gridDim.z; }
    static HIPKILN_INLINE _Count block_rank()
    {
        return (_Count(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static HIPKILN_INLINE _Count size() { return num_blocks() * thread_block::size(); }
    static HIPKILN_INLINE _Count num_threads() { return size(); }
    static HIPKILN_INLINE _Count thread_rank()
    {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }
    static HIPKILN_INLINE dim3 block_index() { return thread_block::group_index(); }
    static HIPKILN_INLINE dim3 group_dim() { return {gridDim.x, gridDim.y, gridDim.z}; }
    static HIPKILN_INLINE dim3 dim_blocks() { return group_dim(); }
    static HIPKILN_INLINE bool is_valid() { return true; }
    static HIPKILN_INLINE void sync(int = 0) { hipkiln::groups::sync_grid(); }
};

HIPKILN_INLINE grid_group this_grid() { return {}; }

template <class _Gp> HIPKILN_INLINE void sync(const _Gp &group, HIPKILN_SITE) { group.sync(site); }
template <class _Gp> HIPKILN_INLINE auto thread_rank(const _Gp &group) { return group.thread_rank(); }
template <class _Gp> HIPKILN_INLINE auto group_size(const _Gp &group) { return group.size(); }
template <class _Gp> HIPKILN_INLINE bool is_valid(const _Gp &group) { return group.is_valid(); }

} // namespace cooperative_groups

#undef HIPKILN_SITE
#undef HIPKILN_INLINE
