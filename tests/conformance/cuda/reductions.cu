// CUDA's cooperative groups. The columns are in the order of src/groups.rs.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

struct Range {
    double low;
    int high;
};

static __device__ Range join(Range a, Range b) { return {min(a.low, b.low), max(a.high, b.high)}; }

static __device__ int sum_of(cg::thread_block_tile<32> &warp, int value)
{
    return cg::reduce(warp, value, cg::plus<int>());
}

extern "C" __global__ void reductions(const int *in, int *out)
{
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(cg::this_thread_block());
    auto eight = cg::tiled_partition<8>(warp);
    int value = in[threadIdx.x];
    Range range = cg::reduce(warp, Range{double(value), value}, join);
    out += 14 * threadIdx.x;
    out[0] = sum_of(warp, value);
    out[1] = range.low;
    out[2] = range.high;
    out[3] = cg::reduce(eight, value, cg::less<int>());
    out[4] = cg::reduce(eight, float(value), cg::greater<float>());
    out[5] = cg::inclusive_scan(warp, value);
    out[6] = cg::exclusive_scan(eight, value);
    out[7] = warp.ballot(value % 3 == 0);
    out[8] = eight.ballot(value % 3 == 0);
    out[9] = eight.any(value == -7) + 2 * eight.all(value != -7);
    out[10] = 10 * eight.meta_group_size() + eight.meta_group_rank();
    int is_same;
    out[11] = eight.match_any(value % 3);
    out[12] = eight.match_all(threadIdx.x / 12, is_same);
    out[13] = is_same + 2 * cg::this_thread().size() + 4 * cg::this_thread().thread_rank();
}

#ifdef __NVPTX__
#define APART __attribute__((noinline))
#else
#define APART
#endif

static __device__ APART void wait_for_all() { cg::sync(cg::this_grid()); }

extern "C" __global__ void mirror_blocks(unsigned *first, unsigned *second)
{
    cg::grid_group grid = cg::this_grid();
    first[grid.thread_rank()] = grid.block_rank();
    wait_for_all();
    second[grid.thread_rank()] = first[grid.size() - 1 - grid.thread_rank()];
}
