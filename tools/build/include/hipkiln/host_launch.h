// What the runtime gives a kernel's entry point, and the walk over a launch's blocks.
#pragma once

namespace hipkiln {

// A buffer of the launch, as the checker needs it.
struct Buffer {
    const char *name;
    char *start;
    size_t bytes, element_bytes;
    unsigned char *written;
    bool is_writable;
};

struct Launch {
    const char *arguments;
    uint32_t grid[3], block[3];
    uint32_t wave_size;
    // Only a module that checks or watches accesses reads these.
    uint32_t shared_bytes, argument_bytes, buffer_count;
    const Buffer *buffers;
    // In a cooperative launch each block has a CPU thread and a Launch of its own. This waits until
    // all blocks have called it, and returns null, or why they never will. Else it is null.
    const char *(*sync_grid)(const void *block);
    const void *grid_block;
};

// Runs the blocks from `first` up to `end` under the checker. Returns a line for each mistake, or null.
const char *run_checked(const Launch &launch, uint64_t first, uint64_t end,
                        void (*thread)(const char *arguments));

static inline void begin_launch(const Launch &launch)
{
    gridDim = {launch.grid[0], launch.grid[1], launch.grid[2]};
    blockDim = {launch.block[0], launch.block[1], launch.block[2]};
    warpSize = launch.wave_size;
}

template <class F> static void for_each_block(uint64_t first, uint64_t end, F run)
{
    uint64_t row = first / gridDim.x;
    dim3 at(first % gridDim.x, row % gridDim.y, row / gridDim.y);
    for (; first < end; first++) {
        blockIdx = at;
        run();
        if (++at.x < gridDim.x)
            continue;
        at.x = 0;
        if (++at.y == gridDim.y)
            at.y = 0, at.z++;
    }
}

} // namespace hipkiln
