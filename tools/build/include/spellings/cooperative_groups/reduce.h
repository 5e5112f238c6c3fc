// CUDA's reductions and scans over a tile, which HIP lacks. It also serves as `scan.h`.
#pragma once

#include <hip/hip_cooperative_groups.h>

#define HIPKILN_INLINE __device__ __forceinline__
#define HIPKILN_SITE int site = __builtin_LINE()

namespace cooperative_groups {

// Unlike their namesakes in `std`, `less` and `greater` give a value.
#define HIPKILN_OPERATION(name, result)                                                            \
    template <class _Tp> struct name {                                                             \
        HIPKILN_INLINE _Tp operator()(_Tp a, _Tp b) const { return result; }                       \
    };
HIPKILN_OPERATION(plus, a + b)
HIPKILN_OPERATION(less, b < a ? b : a)
HIPKILN_OPERATION(greater, a < b ? b : a)
HIPKILN_OPERATION(bit_and, a & b)
HIPKILN_OPERATION(bit_or, a | b)
HIPKILN_OPERATION(bit_xor, a ^ b)
#undef HIPKILN_OPERATION

// Every thread gets the same result. The last tile of a block may lack some threads.
template <unsigned _Size, class _Up, class _Tp, class _Op>
HIPKILN_INLINE auto reduce(const thread_block_tile<_Size, _Up> &tile, _Tp value, _Op op, HIPKILN_SITE)
{
    unsigned from_here = thread_block::size() - thread_block::thread_rank();
    auto total = decltype(op(value, value))(value);
    for (unsigned delta = _Size / 2; delta > 0; delta /= 2) {
        auto other = tile.shfl_down(total, delta, site);
        if (delta < from_here)
            total = op(total, other);
    }
    return tile.shfl(total, 0, site);
}

template <unsigned _Size, class _Up, class _Tp, class _Op = plus<_Tp>>
HIPKILN_INLINE auto inclusive_scan(const thread_block_tile<_Size, _Up> &tile, _Tp value,
                                   _Op op = {}, HIPKILN_SITE)
{
    auto total = decltype(op(value, value))(value);
    for (unsigned delta = 1; delta < _Size; delta *= 2) {
        auto earlier = tile.shfl_up(total, delta, site);
        if (delta <= tile.thread_rank())
            total = op(earlier, total);
    }
    return total;
}

// The first thread gets zero, whatever the operation.
template <unsigned _Size, class _Up, class _Tp, class _Op = plus<_Tp>>
HIPKILN_INLINE auto exclusive_scan(const thread_block_tile<_Size, _Up> &tile, _Tp value,
                                   _Op op = {}, HIPKILN_SITE)
{
    auto before = tile.shfl_up(inclusive_scan(tile, value, op, site), 1, site);
    return tile.thread_rank() == 0 ? decltype(before){} : before;
}

} // namespace cooperative_groups

#undef HIPKILN_SITE
#undef HIPKILN_INLINE
