// Wave operations among some of the lanes. cuda/spelled.cu includes this, for warps of 32.
#include <hip/hip_runtime.h>

#ifndef HIPKILN_CUDA_SPELLINGS
#define MASKS masks
#if defined(HIP_VERSION_MAJOR) && HIP_VERSION_MAJOR < 7
// HIP has these by default only from 7.0 on.
#define __ballot_sync(mask, vote) (__ballot(vote) & (mask))
#define __any_sync(mask, vote) __any(vote)
#define __all_sync(mask, vote) __all(vote)
#define __shfl_sync(mask, ...) __shfl(__VA_ARGS__)
#define __shfl_up_sync(mask, ...) __shfl_up(__VA_ARGS__)
#define __shfl_down_sync(mask, ...) __shfl_down(__VA_ARGS__)
#define __shfl_xor_sync(mask, ...) __shfl_xor(__VA_ARGS__)
#define __activemask() __ballot(1)
#define __syncwarp(...) __threadfence_block()
#endif
#endif

using Mask = decltype(__activemask());

extern "C" __global__ void MASKS(unsigned long long *out)
{
    __shared__ unsigned tile[128];
    unsigned i = threadIdx.x, lane = i % warpSize, sum = i;
    out += 10 * i;
    Mask all = ~Mask(0), thirds = __ballot_sync(all, lane % 3 == 0);
    out[0] = thirds;
    if (lane % 3 == 0) {
        out[1] = __shfl_sync(thirds, i, 3);
        out[2] = __ballot_sync(thirds, lane % 2);
        out[3] = __any_sync(thirds, lane == 1) + 2 * __all_sync(thirds, lane % 3 == 0);
        out[4] = __activemask();
    } else {
        out[1] = __shfl_sync(Mask(~thirds), double(i), 1);
        out[3] = __any_sync(Mask(~thirds), lane == 1) + 2 * __all_sync(Mask(~thirds), lane != 2);
    }
    // Groups of eight take different numbers of turns at one line.
    Mask eight = Mask(0xff) << (lane & ~7);
    for (unsigned turn = 0; turn < lane / 8; turn++)
        out[5] += __shfl_xor_sync(eight, i, 5, 8);
    out[6] = __shfl_up_sync(eight, i, 2, 8);
    out[7] = __shfl_down_sync(eight, i, 3, 8);
    tile[i] = i;
    __syncwarp(eight);
    out[8] = tile[i ^ 7];
    __syncwarp();
    for (int step = warpSize / 2; step > 0; step /= 2)
        sum += __shfl_xor_sync(all, sum, step);
    out[9] = sum;
}

#ifndef HIPKILN_CUDA_SPELLINGS
// Outside the portable subset: only the host runs it, to report it.
extern "C" __global__ void wrong_mask(unsigned long long *out, unsigned long long mask)
{
    if (threadIdx.x < 4)
        *out = __ballot_sync(mask, 1);
    __syncthreads();
}
#endif
