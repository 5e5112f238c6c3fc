// Cooperative groups, as far as HIP 5.7 has them. The columns are in the order of src/groups.rs.
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

namespace cg = cooperative_groups;

template <unsigned SIZE> __device__ void use_tile(unsigned *out)
{
    __shared__ unsigned ranks[256];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<SIZE> tile = cg::tiled_partition<SIZE>(block);
    unsigned self = block.thread_rank();
    out += 10 * self;
    out[0] = tile.thread_rank();
    out[1] = tile.size();
    out[2] = tile.meta_group_rank();
    out[3] = tile.meta_group_size();
    out[4] = tile.shfl(self, 3);
    // The tiles of one wave may go separate ways.
    if (tile.meta_group_rank() % 2)
        out[5] = tile.shfl_up(self, 1);
    else
        out[5] = tile.shfl_down(double(self), 2);
    out[6] = tile.shfl_xor(self, SIZE / 2);
    ranks[self] = self;
    tile.sync();
    out[7] = ranks[self ^ (SIZE - 1)];
    block.sync();
    out[8] = ranks[block.size() - 1 - self];
    out[9] = cg::tiled_partition(block, 2).thread_rank();
}

extern "C" __global__ void tiles_of_4(unsigned *out) { use_tile<4>(out); }
extern "C" __global__ void tiles_of_32(unsigned *out) { use_tile<32>(out); }
#if defined(HIPKILN_HOST) || defined(__GFX9__)
extern "C" __global__ void tiles_of_64(unsigned *out) { use_tile<64>(out); }
#endif

// In each round a thread takes a cell of another block, and adds what its own block has kept.
extern "C" __global__ void pass_around(unsigned *cells, unsigned rounds)
{
    __shared__ unsigned kept;
    cg::grid_group grid = cg::this_grid();
    unsigned self = grid.thread_rank(), threads = cg::this_thread_block().size();
    if (self % threads == 0)
        kept = self / threads;
    cells[self] = self;
    for (unsigned round = 0; round < rounds; round++) {
        grid.sync();
        unsigned taken = cells[(self + threads + 1) % grid.size()];
        grid.sync();
        cells[self] = 3 * taken + kept;
    }
}

#ifdef HIPKILN_HOST
extern "C" __global__ void leave_early(unsigned block)
{
    cg::this_grid().sync();
    if (blockIdx.x != block)
        cg::this_grid().sync();
}
#endif
