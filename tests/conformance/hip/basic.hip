// Kernels whose threads never meet.
#include <hip/hip_runtime.h>

extern "C" __global__ void nothing() {}

// Each thread writes its own six coordinates.
extern "C" __global__ void __launch_bounds__(96) coordinates(unsigned *out)
{
    dim3 size = blockDim;
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * size.y + threadIdx.y) * size.x + threadIdx.x;
    out += 6 * (block * size.x * size.y * size.z + thread);
    out[0] = threadIdx.x, out[1] = threadIdx.y, out[2] = threadIdx.z;
    out[3] = blockIdx.x, out[4] = blockIdx.y, out[5] = blockIdx.z;
}

extern "C" __global__ void last_block(unsigned *out)
{
    if (blockIdx.x == gridDim.x - 1)
        *out = blockIdx.x;
}

struct Triple {
    short values[3];
};

extern "C" __global__ void mixed(unsigned char a, double b, Triple c, float4 d, int e, double *out)
{
    d = 2.0f * d + make_float4(1, 0, 0, 0);
    out[0] = a, out[1] = b, out[2] = c.values[2], out[3] = d.x, out[4] = d.w, out[5] = e;
}

// Takes long enough for a missing wait to show. Each round is one step of a random generator.
extern "C" __global__ void slow(unsigned *state, unsigned rounds)
{
    volatile unsigned value = *state;
    for (unsigned i = 0; i < rounds; i++)
        value = value * 1664525 + 1013904223;
    *state = value;
}

extern "C" __global__ void atomics(unsigned *counts, unsigned long long *wide, float *real)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(counts, 1u);
    atomicSub(counts + 1, 1u);
    atomicMax(counts + 2, i);
    atomicMin(counts + 3, i + 5);
    atomicOr(counts + 4, 1u << i % 20);
    atomicAnd(counts + 5, ~(1u << i % 20));
    atomicXor(counts + 6, i);
    if (atomicCAS(counts + 7, 0u, 9u) == 0 && atomicExch(counts + 8, 1u) == 0)
        atomicAdd(counts + 9, 1u);
    atomicAdd(wide, 1ull << 32);
    atomicAdd(real, 0.5f);
}

extern "C" __global__ void bits(unsigned x, unsigned *out)
{
    unsigned long long wide = (unsigned long long)x << 20;
    out[0] = __popc(x), out[1] = __clz(x), out[2] = __ffs(x), out[3] = __umulhi(x, x);
    out[4] = __popcll(wide), out[5] = __clzll(wide), out[6] = __ffsll(wide);
    out[7] = __float_as_uint(-__uint_as_float(x)), out[8] = min(x, 7u), out[9] = max(x, 7u);
}

// `words` holds 0 to 7, and `negative` is -4.
extern "C" __global__ void idioms(const unsigned *words, int negative, int *out)
{
    uint4 wide = reinterpret_cast<const uint4 *>(words)[threadIdx.x + 1];
    const unsigned short *parts = reinterpret_cast<unsigned short *>(&wide);
    int sum = 0;
    for (int part = 0; part < 8; part++)
        sum += parts[part];
    out[0] = sum;
    out[1] = min(negative, blockDim.x), out[2] = max(negative, blockDim.x);
    out[3] = min(size_t(9), negative) < 0;
}

namespace shapes {

template <class T, int N> __global__ void __launch_bounds__(N * 2) constant(T *out) { *out = N; }
template __global__ void constant<int, 16>(int *);
template __global__ void constant<double, 24>(double *);

} // namespace shapes

__global__ void unmarked(int2 *out) { *out = make_int2(3, 4); }
