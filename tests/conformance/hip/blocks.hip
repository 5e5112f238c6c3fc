// Kernels with shared memory, barriers and wave operations.
#include <hip/hip_runtime.h>

// Each block's sum, by halving.
extern "C" __global__ void __launch_bounds__(256) sum(const unsigned *in, unsigned *out)
{
    __shared__ unsigned tile[256];
    tile[threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x];
    for (unsigned half = 128; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            tile[threadIdx.x] += tile[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        out[blockIdx.x] = tile[0];
}

// The barrier lies in another function, and each thread has an array of its own across it.
__device__ __attribute__((noinline)) void barrier() { __syncthreads(); }

extern "C" __global__ void reverse(unsigned *data, unsigned each)
{
    extern __shared__ unsigned pool[];
    unsigned count = blockDim.x * each, first = threadIdx.x * each, mine[16];
    data += blockIdx.x * count;
    for (unsigned i = 0; i < each; i++)
        mine[i] = data[first + i];
    barrier();
    for (unsigned i = 0; i < each; i++)
        pool[count - 1 - first - i] = mine[i];
    barrier();
    for (unsigned i = 0; i < each; i++)
        data[first + i] = pool[first + i];
}

extern "C" __global__ void votes(int *out)
{
    int *mine = out + 3 * threadIdx.x;
    mine[0] = __syncthreads_count(threadIdx.x % 3 == 0);
    mine[1] = __syncthreads_or(threadIdx.x == 70) + 2 * __syncthreads_or(0);
    mine[2] = __syncthreads_and(threadIdx.x != 70) + 2 * __syncthreads_and(1);
}

// Threads from `alive` on return at once.
extern "C" __global__ void ballots(unsigned long long *out, unsigned alive)
{
    unsigned i = threadIdx.y * blockDim.x + threadIdx.x;
    if (i >= alive)
        return;
    out[4 * i] = __ballot(i % 3 == 0);
    out[4 * i + 1] = __any(i == 40) + 2 * __all(i != 5);
    out[4 * i + 2] = __lane_id();
    out[4 * i + 3] = warpSize;
}

extern "C" __global__ void shuffles(double *out, int width)
{
    double i = threadIdx.x;
    out += 5 * threadIdx.x;
    out[0] = __shfl(i, 3, width);
    out[1] = __shfl_up(float(i), 2, width);
    out[2] = __shfl_down(int(i), 5, width);
    out[3] = __shfl_xor((unsigned long long)i << 40, 6, width) >> 40;
    __syncthreads();
    for (int step = warpSize / 2; step > 0; step /= 2)
        i += __shfl_xor(i, step);
    out[4] = i;
}

// Outside the portable subset: only the host runs it, to report it.
extern "C" __global__ void diverge(unsigned long long *out)
{
    if (threadIdx.x % 2)
        out[0] = __ballot(1);
    else
        out[1] = __ballot(0);
}
