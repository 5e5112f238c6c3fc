// Kernels that rely on a wave's lockstep, which an ordinary build for the host must refuse, and
// sound ones that look like them. The comments are read as those of hip/mistakes.hip are.
//
// Each runs in 2 blocks of 128 threads, with 512 bytes of dynamic shared memory. The buffers have
// 256 zeros, and a sound kernel must leave a 1 in each element of `right`.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#define KERNEL(name) extern "C" __global__ void name(int *data, int *right)
#define LOCAL int(threadIdx.x)
#define GLOBAL int(blockIdx.x * blockDim.x + threadIdx.x)
#define LANE (LOCAL % warpSize)

KERNEL(reversal)
{
    __shared__ volatile int tile[128];
    tile[LOCAL] = LOCAL;             // wrong: thread 16 of block 0 writes byte 64 of the shared `tile`
    data[GLOBAL] = tile[LOCAL ^ 31]; // also
}

KERNEL(volatile_reduction)
{
    extern __shared__ int pool[];
    pool[LOCAL] = LOCAL + 1;
    __syncthreads();
    volatile int *tile = pool;
    if (LOCAL < 16)
        for (int step = 16; step > 0; step /= 2)
            tile[LOCAL] += tile[LOCAL + step]; // wrong: thread 1 of block 0 writes byte 4 of the dynamic
}

KERNEL(scan_without_volatile)
{
    __shared__ int tile[128];
    tile[LOCAL] = 1;
    __syncthreads();
    if (LANE > 0)
        tile[LOCAL] += tile[LOCAL - 1]; // wrong: thread 2 of block 0 reads byte 4
    __syncthreads();
    data[GLOBAL] = tile[LOCAL];
}

KERNEL(volatile_buffer)
{
    volatile int *all = data;
    all[GLOBAL] = LOCAL;             // wrong: thread 1 of block 0 writes global memory
    right[GLOBAL] = all[GLOBAL ^ 1]; // also
}

KERNEL(fence_for_a_barrier)
{
    data[GLOBAL] = LOCAL; // wrong: thread 1 of block 0 writes global memory
    __threadfence_block();
    right[GLOBAL] = data[GLOBAL ^ 1]; // also
}

KERNEL(buffer_after_a_shuffle)
{
    data[GLOBAL] = __shfl_xor(LOCAL, 1); // wrong: thread 1 of block 0 writes global memory
    right[GLOBAL] = data[GLOBAL ^ 1];    // also
}

KERNEL(halves)
{
    __shared__ __half tile[128];
    tile[LOCAL] = __float2half(LOCAL);            // wrong: thread 1 of block 0 writes byte 2
    data[GLOBAL] = __half2float(tile[LOCAL ^ 1]); // also
}

struct Triple {
    int values[3];
};

KERNEL(copied_structs)
{
    __shared__ Triple tile[128];
    Triple own = {{LOCAL, 2, 3}}, other;
    memcpy(tile + LOCAL, &own, sizeof own);           // wrong: thread 1 of block 0 writes byte 12
    memcpy(&other, tile + (LOCAL ^ 1), sizeof other); // also
    data[GLOBAL] = other.values[0];
}

KERNEL(count_read_at_once)
{
    __shared__ int count;
    count = 0;
    __syncthreads();
    atomicAdd(&count, 1); // wrong: thread 1 of block 0 atomically writes
    data[GLOBAL] = count; // also
}

KERNEL(last_store_wins)
{
    __shared__ int winner;
    winner = LOCAL; // wrong: thread 1 of block 0 writes byte 0 of the shared `winner`
    __syncthreads();
    data[GLOBAL] = winner;
}

KERNEL(read_before_equal_stores)
{
    __shared__ volatile int flag;
    flag = 1;
    __syncthreads();
    if (LOCAL == 0)
        data[GLOBAL] = flag; // also
    flag = 2;                // wrong: thread 1 of block 0 writes
}

KERNEL(lanes_that_skip_the_meeting)
{
    __shared__ int tile[128];
    tile[LOCAL] = 0;
    __syncthreads();
    if (LANE < 4) {
        __syncwarp(0xfull);
        data[GLOBAL] = tile[LOCAL + 4]; // wrong: thread 0 of block 0 reads byte 16
    }
    tile[LOCAL] = 1; // also
}

KERNEL(only_in_the_last_wave)
{
    __shared__ int tile[128];
    tile[LOCAL] = LOCAL; // wrong: thread 127 of block 1 writes byte 508
    if (GLOBAL == 254)
        data[GLOBAL] = tile[LOCAL + 1]; // also
}

KERNEL(ballot_in_each_branch)
{
    auto count = [](int vote) { return __popcll(__ballot(vote)); }; // wrong: through another call
    if (LOCAL % 2)
        data[GLOBAL] = count(1);
    else
        right[GLOBAL] = count(LOCAL) + 1;
}

KERNEL(active_lanes_at_two_places)
{
    int value = LOCAL;
    if (LOCAL % 2 == 0)
        value = __builtin_amdgcn_readfirstlane(value);    // wrong: cannot tell which comes first
    data[GLOBAL] = __builtin_amdgcn_readfirstlane(value); // also
}

// Sound kernels.

KERNEL(sound_reduction)
{
    __shared__ volatile int tile[128];
    tile[LOCAL] = LANE;
    for (int step = 16; step > 0; step /= 2) {
        __syncwarp();
        int other = tile[LOCAL ^ step];
        __syncwarp();
        tile[LOCAL] += other;
    }
    right[GLOBAL] = tile[LOCAL] == (LANE < 32 ? 496 : 1520);
}

KERNEL(sound_within_masks)
{
    __shared__ int tile[128], first[16];
    unsigned long long eight = 0xffull << (LANE & ~7);
    int sum = 0;
    for (int turn = 0; turn <= LOCAL / 8; turn++) {
        tile[LOCAL] = turn + LOCAL, first[LOCAL / 8] = turn;
        __syncwarp(eight);
        sum += tile[LOCAL ^ 7] - first[LOCAL / 8];
        __syncwarp(eight);
    }
    right[GLOBAL] = sum == (LOCAL / 8 + 1) * (LOCAL ^ 7);
}

KERNEL(sound_equal_stores)
{
    __shared__ volatile int value;
    for (int turn = 0; turn < 2; turn++)
        value = blockIdx.x + 7;
    right[GLOBAL] = value == int(blockIdx.x) + 7;
}

KERNEL(sound_neighbouring_bytes)
{
    __shared__ volatile char bytes[128];
    bytes[LOCAL] = 1, bytes[LOCAL] += LOCAL % 100;
    __syncthreads();
    right[GLOBAL] = bytes[LOCAL ^ 1] == 1 + (LOCAL ^ 1) % 100;
}

KERNEL(sound_loop_of_swaps)
{
    __shared__ unsigned long long sum;
    __shared__ float real;
    sum = 0, real = 0;
    __syncthreads();
    unsigned long long assumed, old = sum;
    do
        assumed = old, old = atomicCAS(&sum, assumed, assumed + 3);
    while (old != assumed);
    atomicAdd(&real, 1.f);
    __syncthreads();
    right[GLOBAL] = sum == 384 && real == 128;
}

KERNEL(sound_last_thread)
{
    __shared__ int tile[128], count;
    count = 0;
    __syncthreads();
    tile[LOCAL] = LOCAL;
    __threadfence_block();
    right[GLOBAL] = atomicAdd(&count, 1) < 127 || tile[0] + tile[126] == 126;
}

KERNEL(sound_as_it_is_waived)
{
    __shared__ int any;
    any = LOCAL; // hipkiln: allow
    __syncthreads();
    right[GLOBAL] = any >= 0 && any < 128;
}

KERNEL(active_lanes_out_of_order)
{
    auto later = [] { return __popcll(__activemask()); }; // wrong: cannot tell which comes first
    if (LOCAL % 2)
        data[GLOBAL] = __popcll(__activemask());
    right[GLOBAL] = later() == warpSize;
}

KERNEL(sound_active_lanes_of_both_branches)
{
    for (int turn = 0; turn < 2; turn++) {
        if ((LOCAL + turn) % 2)
            data[GLOBAL] += __popcll(__activemask());
        else
            data[GLOBAL] -= __popcll(__activemask());
        right[GLOBAL] = __popcll(__activemask()) == warpSize && (!turn || !data[GLOBAL]);
    }
}

// This one is compiled apart from the others, and has a function in common with them.

template <class T> __device__ __attribute__((noinline)) T place() { return GLOBAL; }

KERNEL(sound_plain_loop) { right[place<int>()] = 1; }

KERNEL(sound_with_the_same_function)
{
    __syncthreads();
    right[place<int>()] = 1;
}

// The test runs these two in this order. They must see one variable.

static __device__ int mark;

KERNEL(sound_plain_writer)
{
    if (GLOBAL == 0)
        mark = 5;
    right[GLOBAL] = 1;
}

KERNEL(sound_watched_reader)
{
    __syncthreads();
    right[GLOBAL] = mark == 5;
}
